include(GNUInstallDirs)

add_library(onnxrun_static STATIC)
set(libraries onnxrun_static)
if(NOT EMSCRIPTEN)
  add_library(onnxrun SHARED)
  list(APPEND libraries onnxrun)
endif()
foreach(library IN LISTS libraries)
  add_library(onnxrun::${library} ALIAS ${library})
  foreach(part onnxrun_runtime onnxrun_proto onnxrun_ops)
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${part}>)
  endforeach()
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${library} PUBLIC cxx_std_20)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME onnxrun)
endforeach()

set(linked_dependencies onnxrun_protobuf onnxrun_fmt onnxrun_highway)
foreach(dependency ${linked_dependencies} Threads::Threads)
  target_link_libraries(onnxrun_static INTERFACE $<INSTALL_INTERFACE:$<LINK_ONLY:${dependency}>>)
endforeach()
if(NOT TARGET onnxrun)
  return()
endif()

if(WIN32)
  # The C header marks no function for export, so that any compiler reads it as it is.
  set(header ${PROJECT_SOURCE_DIR}/runtime/include/onnxrun/onnxrun.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "onnxrun_[a-z0-9_]+\\(" functions "${text}")
  list(REMOVE_DUPLICATES functions)
  string(REGEX REPLACE "\\(;?" "\n" functions "${functions}")
  file(CONFIGURE OUTPUT onnxrun.def CONTENT "EXPORTS\n${functions}")
  target_sources(onnxrun PRIVATE ${PROJECT_BINARY_DIR}/onnxrun.def)
  set_target_properties(onnxrun PROPERTIES PREFIX "")
elseif(NOT APPLE)
  set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(onnxrun PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions)
  set_property(TARGET onnxrun APPEND PROPERTY LINK_DEPENDS ${exports})
  if(ONNXRUN_TRIM AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # Notes that the C library's start-up files bring, and that -s leaves.
    add_custom_command(TARGET onnxrun POST_BUILD
      COMMAND ${CMAKE_STRIP} --remove-section=.gnu.build.attributes $<TARGET_FILE:onnxrun>)
  endif()
endif()

# A wheel cannot hold the links that versions need, and a release is one file.
if(SKBUILD OR ONNXRUN_TRIM)
  return()
endif()
# Before 1.0, each minor version may break the ABI.
set_target_properties(onnxrun PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

include(CheckLinkerFlag)
check_linker_flag(CXX "LINKER:--fatal-warnings,-z,pack-relative-relocs" ONNXRUN_CAN_PACK_RELOCATIONS)
# Only glibc 2.36 and later can load them.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <features.h>
  static_assert(__GLIBC_PREREQ(2, 36)); int main() {}" ONNXRUN_CAN_LOAD_PACKED_RELOCATIONS)
if(ONNXRUN_CAN_PACK_RELOCATIONS AND ONNXRUN_CAN_LOAD_PACKED_RELOCATIONS)
  target_link_options(onnxrun PRIVATE LINKER:-z,pack-relative-relocs)
endif()
