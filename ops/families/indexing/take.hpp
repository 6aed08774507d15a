#pragma once

#include <span>

#include "ops/common/axes.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// Copies the listed positions along an axis of the first input, whose shape is `x`, into `y`.
void take(Run& run, const AroundAxis& x, std::span<const int64_t> positions, Tensor& y);

/// The shape of some slices of the first input along the attribute "axis", or without it of some of
/// its elements, where only a run tells how many.
Shape taken_shape(const Infer& op);

}  // namespace onnxrun
