# libFuzzer targets. `tools/dev fuzz` sets the compiler and its flags.
foreach(name loader node files sound)
  add_executable(fuzz_${name} ${name}_fuzzer.cpp)
  target_link_libraries(fuzz_${name} PRIVATE onnx_run_parts onnxrun_extras onnxrun_static)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

file(GLOB image_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/extras/images/*.cpp)
add_executable(fuzz_image image_fuzzer.cpp ${image_sources})
target_include_directories(fuzz_image
  PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/ops/extras/include)
target_link_libraries(fuzz_image
  PRIVATE onnxrun_tiff onnxrun_jpeg onnxrun_spng onnxrun_webp onnxrun_openjpeg onnxrun_zlib)
target_link_options(fuzz_image PRIVATE -fsanitize=fuzzer)

target_sources(fuzz_node PRIVATE node_mutator.cpp)
target_include_directories(fuzz_node PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(fuzz_node SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/proto/generated)
target_link_libraries(fuzz_node PRIVATE onnxrun_protobuf)
# The mutator's own branches would only distract from the library's.
set_property(SOURCE node_mutator.cpp PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
