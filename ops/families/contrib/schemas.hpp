#pragma once

// The schemas of ONNX Runtime's own operators, in the format of tools/generate/schema_table.py. A
// type set is the sum of these: 2 float32, 4 uint8, 8 int8, 10 uint16, 20 int16, 40 int32, 80
// int64, 100 string, 200 bool, 400 float16, 800 float64, 1000 uint32, 2000 uint64, 10000 bfloat16,
// 1e0000 the float8 types, 600000 the 4-bit integers and 800000 float4.

#include <string_view>

namespace onnxrun {

/// What its optimisers and the converters write.
std::string_view contrib_float_schemas();
std::string_view contrib_quantized_schemas();
/// The layers of particular language models.
std::string_view contrib_model_schemas();

}  // namespace onnxrun
