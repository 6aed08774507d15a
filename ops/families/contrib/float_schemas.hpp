#pragma once

#include <string_view>

namespace onnxrun {

/// The schemas of ONNX Runtime's own floating-point operators, for Registry::add_schemas.
std::string_view contrib_float_schemas();

}  // namespace onnxrun
