list(LENGTH ONNXRUN_OPS count)
list(TRANSFORM ONNXRUN_OPS REPLACE "(.+)" "\"\\1\"" OUTPUT_VARIABLE names)
list(JOIN names ", " names)
file(CONFIGURE OUTPUT generated/selected_ops.hpp CONTENT [[
#pragma once
#include <array>
#include <string_view>
namespace onnxrun {
inline constexpr std::array<std::string_view, ${count}> kSelectedOps{${names}};
}
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/ops/extras/")
add_library(onnxrun_ops OBJECT ${sources})
target_include_directories(onnxrun_ops PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(onnxrun_ops PUBLIC onnxrun_runtime onnxrun_simd)
onnxrun_compile_for_size(fusions)
# Lets `#pragma omp simd` vectorise a loop; it needs no library.
file(GLOB sources ml/*.cpp random/*.cpp vision/*.cpp)
set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -fopenmp-simd)
