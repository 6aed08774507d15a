file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/ops/extras/")
add_library(onnxrun_ops OBJECT ${sources})
target_include_directories(onnxrun_ops PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(onnxrun_ops PUBLIC onnxrun_runtime onnxrun_simd)
onnxrun_compile_for_size(fusions attention contrib einsum normalization recurrent)
# Lets `#pragma omp simd` vectorise a loop; it needs no library.
file(GLOB sources ml/*.cpp random/*.cpp vision/*.cpp)
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd)
# These only plan, or hand their loops to a kernel.
set_property(SOURCE ml/trees.cpp training/optimizers.cpp
  vision/interpolation.cpp vision/resize_geometry.cpp
  movement/move.cpp movement/pad.cpp movement/rearrange.cpp movement/reshape.cpp
  reduction/reduce.cpp sequence/sequence.cpp
  APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
include(quantization/gguf_codebooks.cmake)
