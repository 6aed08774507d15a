# libFuzzer targets. `tools/dev fuzz` sets the compiler and its flags.
foreach(name loader node files)
  add_executable(fuzz_${name} ${name}_fuzzer.cpp)
  target_link_libraries(fuzz_${name} PRIVATE onnx_run_parts onnxrun_extras onnxrun_static)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

target_sources(fuzz_node PRIVATE node_mutator.cpp)
target_include_directories(fuzz_node PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(fuzz_node SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/proto/generated)
target_link_libraries(fuzz_node PRIVATE onnxrun_protobuf)
# The mutator's own branches would only distract from the library's.
set_property(SOURCE node_mutator.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
