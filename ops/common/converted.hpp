#pragma once

#include <initializer_list>

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// A kernel that runs the node with every floating-point input cast to `compute`, and casts its
/// outputs to `outputs`. For the mixes of types that `widened` cannot infer.
Kernel run_converted(Prepare& op, DType compute, std::initializer_list<DType> outputs);

}  // namespace onnxrun
