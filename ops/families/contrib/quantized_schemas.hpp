#pragma once

#include <string_view>

namespace onnxrun {

/// The schemas of ONNX Runtime's own quantised operators, for Registry::add_schemas.
std::string_view contrib_quantized_schemas();

}  // namespace onnxrun
