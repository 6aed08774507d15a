#pragma once

#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// The shape that a node's inputs join to along its "axis".
Shape concatenated_shape(const Infer& op);

}  // namespace onnxrun
