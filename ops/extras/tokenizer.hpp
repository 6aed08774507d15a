#pragma once

#include "onnxrun/custom_operator.hpp"

namespace onnxrun {

/// com.microsoft's Tokenizer, which skl2onnx writes for its text vectorisers.
Compute tokenizer(const AttributeLookup& attribute);

}  // namespace onnxrun
