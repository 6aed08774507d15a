file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/ops/extras/")
add_library(onnxrun_ops OBJECT ${sources})
target_include_directories(onnxrun_ops PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(onnxrun_ops PUBLIC onnxrun_runtime onnxrun_simd)
# Nothing here asks for a type at run time, and each kernel's lambda would have a long name.
target_compile_options(onnxrun_ops PRIVATE $<$<CONFIG:Release>:-fno-rtti>)
set(small_families
  attention contrib control/body_shapes control/scan control/sequence convolution elementwise/cast elementwise/cast_text
  elementwise/special legacy linear ml/categories ml/maps ml/svm ml/trees movement/move movement/pad
  movement/rearrange movement/reshape normalization pooling/global pooling/lrn pooling/unpool
  quantization reduction/reduce training vision/interpolation vision/resize_geometry)
list(TRANSFORM small_families PREPEND families/)
onnxrun_compile_for_size(
  common/channels_last common/composite common/lowering common/shape_rules common/widened fusions
  kernels/attention/hidden_keys kernels/conv/non_finite ${small_families})
# Lets `#pragma omp simd` vectorise a loop; it needs no library.
file(GLOB sources families/ml/*.cpp families/random/*.cpp families/vision/*.cpp)
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd)
include(families/quantization/gguf_codebooks.cmake)
# These are much of a selective release, and run only when a node is prepared.
if(ONNXRUN_OPS AND ONNXRUN_TRIM)
  onnxrun_compile_for_size(common/arguments common/axes families/elementwise/chain
    families/elementwise/emitter kernels/program/plan)
endif()
