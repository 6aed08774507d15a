cmake_minimum_required(VERSION 3.25)
project(onnxrun VERSION 0.1.0 DESCRIPTION "A tiny ONNX runtime" LANGUAGES C CXX)

option(ONNXRUN_BUILD_TOOLS "Build onnx-run" ${PROJECT_IS_TOP_LEVEL})
option(ONNXRUN_BUILD_TESTS "Build the tests" OFF)
set(ONNXRUN_OPS "" CACHE STRING "The operators to include; empty means all")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/compile_options.cmake)

find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(hwy REQUIRED)

add_subdirectory(runtime)
add_subdirectory(proto)
add_subdirectory(ops)
include(cmake/libraries.cmake)

if(EXISTS ${PROJECT_SOURCE_DIR}/tools/CMakeLists.txt)
  add_subdirectory(tools)
endif()
if(ONNXRUN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
