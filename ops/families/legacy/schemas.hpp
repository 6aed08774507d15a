#pragma once

#include <string_view>

namespace onnxrun {

/// The operators and versions of the default domain that ONNX dropped, or never had, but that old
/// exporters wrote and ONNX Runtime runs. In the format of tools/generate/schema_table.py. The type
/// sets are c02 for float16, float32 and float64, 10c02 with bfloat16 too, c0 for int32 and
/// int64, and fffe for the first fifteen types.
constexpr std::string_view legacy_schemas() {
  return "\n"
         "Affine 1|A|A|c02|alpha:f=1 beta:f=0 *:x\n"
         "Crop 1|A|A|c02|border:I! scale:I *:x\n"
         "DynamicSlice 1|A B B B?|A|fffe c0|*:x\n"
         "GivenTensorFill 1|A?|B|cc2 2|extra_shape:I input_as_shape:i=0 shape:I values:F! *:x\n"
         "ImageScaler 1|A|A|c02|bias:F scale:f=1 *:x\n"
         "LayerNormalization 1|A B B?|B C? C?|10c02 10c02 10c02|"
         "axis:i=-1 epsilon:f=1e-05 stash_type:i=1 *:x\n"
         "MeanVarianceNormalization 1|A|A|c02|across_channels:i=0 normalize_variance:i=1\n"
         "MemcpyFromHost 1|A|A|1fffe|\n"
         "MemcpyToHost 1|A|A|1fffe|\n"
         "ParametricSoftplus 1|A|A|c02|alpha:f! beta:f! *:x\n"
         "Scale 1|A|A|c02|scale:f=1 *:x\n"
         "ScaledTanh 1|A|A|c02|alpha:f! beta:f! *:x\n"
         "ThresholdedRelu 1|A|A|c02|alpha:f=1\n";
}

}  // namespace onnxrun
