# Everything but main(), so that the fuzzers can link the file readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tools/onnx-run/(main\\.cpp|system/)")
if(WIN32)
  list(APPEND sources system/windows.cpp)
else()
  list(APPEND sources system/posix.cpp)
endif()
add_library(onnx_run_parts STATIC ${sources})
target_include_directories(onnx_run_parts PUBLIC . ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(onnx_run_parts
  PUBLIC onnxrun_extras onnxrun_fmt
  PRIVATE Threads::Threads onnxrun_json onnxrun_re2 onnxrun_spdlog onnxrun_utf8proc onnxrun_zlib)

add_library(onnx_run_main OBJECT main.cpp)
target_link_libraries(onnx_run_main PUBLIC onnx_run_parts PRIVATE onnxrun_cli11)
if(WIN32)
  enable_language(RC)
  target_sources(onnx_run_main PRIVATE system/windows.rc)
endif()
onnxrun_compile_for_size(commands log main)
if(ONNXRUN_TRIM)
  target_compile_options(onnx_run_parts PRIVATE ${onnxrun_size_options})
endif()

add_executable(onnx-run)
target_link_libraries(onnx-run PRIVATE onnx_run_main onnx_run_parts onnxrun_extras onnxrun_static)

# For the wheel, which has the shared library already.
add_executable(onnx-run-shared EXCLUDE_FROM_ALL)
target_link_libraries(onnx-run-shared PRIVATE onnx_run_main onnx_run_parts onnxrun_extras onnxrun)
set_property(TARGET onnx-run-shared PROPERTY INSTALL_RPATH ${onnxrun_origin})

# In a release by Zig, each of these has a C++ runtime of its own.
if(ONNXRUN_TRIM AND NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  foreach(target onnx-run onnx-run-shared onnxrun)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/base/system/no_demangler.cpp)
  endforeach()
endif()
