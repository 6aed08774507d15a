# Link this together with one of the onnxrun libraries.
add_library(onnxrun_extras STATIC extras.cpp tokenizer.cpp)
add_library(onnxrun::extras ALIAS onnxrun_extras)
target_include_directories(onnxrun_extras
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)

# The code that calls other libraries is linked in, unless those are the shared ones of a Linux.
if(ONNXRUN_PINNED OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(caller onnxrun_extras)
  target_sources(onnxrun_extras PRIVATE linked_libraries.cpp)
else()
  # Opened on first use; libraries.hpp says why. It goes beside the binary that links
  # onnxrun_extras, or into the library folder.
  set(caller onnxrun_extras_module)
  add_library(onnxrun_extras_module MODULE)
  target_include_directories(onnxrun_extras_module PRIVATE include)
  set_target_properties(onnxrun_extras_module PROPERTIES OUTPUT_NAME onnxrun_extras)
  add_dependencies(onnxrun_extras onnxrun_extras_module)
  target_sources(onnxrun_extras PRIVATE libraries.cpp)
  target_link_libraries(onnxrun_extras PRIVATE ${CMAKE_DL_LIBS})
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(SOURCE libraries.cpp PROPERTY COMPILE_DEFINITIONS
    ONNXRUN_BIN_TO_LIB="${bin_to_lib}"
    ONNXRUN_EXTRAS_MODULE="$<TARGET_FILE_NAME:onnxrun_extras_module>")
endif()

file(GLOB image_sources CONFIGURE_DEPENDS images/*.cpp)
target_sources(${caller} PRIVATE module.cpp ${image_sources})
if(ONNXRUN_TRIM)
  target_compile_options(onnxrun_extras PRIVATE ${onnxrun_size_options})
endif()
set(extras_dependencies re2 utf8proc tiff jpeg spng webp openjpeg zlib)
list(TRANSFORM extras_dependencies PREPEND onnxrun_)
target_link_libraries(${caller} PRIVATE ${extras_dependencies})
set(extras_dependencies ${extras_dependencies} PARENT_SCOPE)
