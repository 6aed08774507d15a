include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
pkg_check_modules(extras_libraries REQUIRED IMPORTED_TARGET
  libjpeg spng libwebp libopenjp2 libtiff-4>=4.5 re2 libutf8proc)
# Debian's re2.pc asks for C++11.
set_property(TARGET PkgConfig::extras_libraries PROPERTY INTERFACE_COMPILE_OPTIONS "")

# Opened on first use; libraries.hpp says why. It goes beside the binary that links
# onnxrun_extras, or into the library folder.
file(GLOB image_sources CONFIGURE_DEPENDS images/*.cpp)
add_library(onnxrun_extras_module MODULE module.cpp ${image_sources})
target_include_directories(onnxrun_extras_module PRIVATE include)
target_link_libraries(onnxrun_extras_module PRIVATE PkgConfig::extras_libraries)
set_target_properties(onnxrun_extras_module PROPERTIES OUTPUT_NAME onnxrun_extras)

# Link this together with one of the onnxrun libraries.
add_library(onnxrun_extras STATIC extras.cpp libraries.cpp tokenizer.cpp)
add_library(onnxrun::extras ALIAS onnxrun_extras)
add_dependencies(onnxrun_extras onnxrun_extras_module)
target_include_directories(onnxrun_extras
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(onnxrun_extras PRIVATE ${CMAKE_DL_LIBS})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE libraries.cpp PROPERTY COMPILE_DEFINITIONS
  ONNXRUN_BIN_TO_LIB="${bin_to_lib}"
  ONNXRUN_EXTRAS_MODULE="$<TARGET_FILE_NAME:onnxrun_extras_module>")
