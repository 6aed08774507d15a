find_package(GTest REQUIRED)

# Each file is a program of its own. They link the static library, which has the internals too.
add_custom_target(onnxrun_tests)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE
    $<TARGET_PROPERTY:onnxrun_ops,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name} PRIVATE ONNXRUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  target_link_libraries(${name} PRIVATE onnxrun_static onnxrun_simd onnxrun_fmt GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
  add_dependencies(onnxrun_tests ${name})
endforeach()

if(TARGET onnxrun_ort_abi)
  add_subdirectory(tools/ort_abi)
endif()
if(ONNXRUN_BUILD_TOOLS)
  add_executable(eight_threads EXCLUDE_FROM_ALL slow/eight_threads.cpp)
  target_link_libraries(eight_threads PRIVATE onnx_run_parts onnxrun_extras onnxrun_static)
endif()
