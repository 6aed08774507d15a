#pragma once

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// A bound Cast node, whether or not this build lists Cast among its operators.
Node make_cast(ValueId input, ValueId output, DType dtype);

/// Tensor::cast at the speed of the operator.
Tensor cast_tensor(const Tensor& tensor, DType dtype);

}  // namespace onnxrun
