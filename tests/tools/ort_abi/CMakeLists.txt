# Links neither library: it opens the one that its first argument names.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ort_abi_tests ${sources})
target_compile_options(ort_abi_tests PRIVATE $<$<CONFIG:Release>:-O0>)
target_link_libraries(ort_abi_tests PRIVATE onnxrun_ort_headers GTest::gtest ${CMAKE_DL_LIBS})
add_dependencies(onnxrun_tests ort_abi_tests onnxrun_ort_abi)

# For the linter; its slow check builds this against ONNX Runtime's library.
add_library(ort_abi_client OBJECT EXCLUDE_FROM_ALL ../../slow/ort_abi/program.cpp)
target_link_libraries(ort_abi_client PRIVATE onnxrun_ort_headers)
