#pragma once

#include <span>

#include "ops/common/axes.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

/// Copies the listed positions along an axis of the first input, whose shape is `x`, into `y`.
void take(Run& run, const AroundAxis& x, std::span<const int64_t> positions, Tensor& y);

}  // namespace onnxrun
