# Gives each library that this build needs a target, onnxrun_NAME. It is the system's where that has
# one, and is otherwise built from the pinned source by cmake/pinned/NAME.cmake.
option(ONNXRUN_PINNED "Build every dependency from its pinned source" ${CMAKE_CROSSCOMPILING})
include(${CMAKE_CURRENT_LIST_DIR}/pinned.cmake)

# Only protobuf's own package knows that newer versions need Abseil, but Debian 12 has none.
set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# onnxrun_dependency(NAME PACKAGE name [version] TARGET target | MODULE pkg-config's | HEADER file)
function(onnxrun_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 system "" "TARGET;MODULE;HEADER" PACKAGE)
  set(target onnxrun_${name})
  if(ONNXRUN_PINNED)
    # Nothing is looked for.
  elseif(system_PACKAGE)
    find_package(${system_PACKAGE} QUIET)
    if(TARGET ${system_TARGET})
      add_library(${target} INTERFACE)
      target_link_libraries(${target} INTERFACE ${system_TARGET})
      list(GET system_PACKAGE 0 package)
      set_property(TARGET ${target} PROPERTY ONNXRUN_PACKAGE ${package})
    endif()
  elseif(system_HEADER)
    find_path(ONNXRUN_${name}_INCLUDE_DIR ${system_HEADER})
    if(ONNXRUN_${name}_INCLUDE_DIR)
      onnxrun_add_dependency(${name} INCLUDE ${ONNXRUN_${name}_INCLUDE_DIR})
    endif()
  elseif(PKG_CONFIG_FOUND)
    pkg_check_modules(${target} QUIET ${system_MODULE})
    if(${target}_FOUND)
      onnxrun_add_dependency(${name}
        INCLUDE ${${target}_INCLUDE_DIRS} LINK ${${target}_LINK_LIBRARIES})
    endif()
  endif()

  if(NOT TARGET ${target})
    onnxrun_fetch_source(${name} source)
    set(generated ${PROJECT_BINARY_DIR}/pinned/${name})
    include(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/pinned/${name}.cmake)
  endif()
endfunction()

onnxrun_dependency(protobuf PACKAGE Protobuf TARGET protobuf::libprotobuf-lite)
onnxrun_dependency(fmt PACKAGE fmt 9 TARGET fmt::fmt)
onnxrun_dependency(highway PACKAGE hwy 1.0.3 TARGET hwy::hwy)
onnxrun_dependency(xxhash HEADER xxhash.h)

if(ONNXRUN_BUILD_TOOLS)
  onnxrun_dependency(spdlog PACKAGE spdlog TARGET spdlog::spdlog)
endif()
