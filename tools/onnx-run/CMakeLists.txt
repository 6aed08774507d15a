find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cli_libraries REQUIRED IMPORTED_TARGET zlib re2 libutf8proc)
# Debian's re2.pc asks for C++11.
set_property(TARGET PkgConfig::cli_libraries PROPERTY INTERFACE_COMPILE_OPTIONS "")

# Everything but main(), so that the fuzzers can link the file readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(onnx_run_parts STATIC ${sources})
target_include_directories(onnx_run_parts PUBLIC .)
target_link_libraries(onnx_run_parts
  PUBLIC onnxrun_extras onnxrun_static onnxrun_fmt
  PRIVATE onnxrun_spdlog nlohmann_json::nlohmann_json PkgConfig::cli_libraries)

add_executable(onnx-run main.cpp)
target_link_libraries(onnx-run PRIVATE onnx_run_parts CLI11::CLI11)
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
onnxrun_compile_for_size(commands)
