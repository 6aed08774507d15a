#pragma once

// The forms that a convolution's weights take.

#include <cstddef>

#include "ops/kernels/conv/plan.hpp"

namespace onnxrun {

/// The floats that pack_filters() writes.
size_t packed_size(const Filters& filters);
/// Packs [groups, outputs, inputs, taps] floats, which may be unaligned, as a [taps * inputs,
/// outputs] matrix for each group, or if depthwise as one of [taps, groups]. `scales` is null, or
/// has a factor for each output channel.
void pack_filters(const Filters& filters, const void* source, const float* scales, float* packed);

/// Turns packed filters into the plan's weights_size() floats: a matrix for each point and group.
/// A direct plan uses the packed filters as they are.
void derive_weights(const ConvPlan& plan, const Window& window, const float* packed,
                    float* derived);

}  // namespace onnxrun
