#pragma once

// Convolution as it is defined, for the few outputs that the faster methods would get wrong.

#include <cstddef>
#include <cstdint>

#include "ops/kernels/conv/operands.hpp"
#include "ops/kernels/conv/plan.hpp"

namespace onnxrun {

/// The floats that convolve_by_im2col() needs in `patches`.
size_t im2col_size(const Filters& filters);
/// Computes `count` output pixels from `first` on, with `operands.filters`, which are not
/// depthwise. Does not call `operands.finish`.
void convolve_by_im2col(const Filters& filters, const Window& window, const ConvOperands& operands,
                        size_t first, size_t count, float* patches);

/// Computes all of `pixels` outputs in plain loops, if `operands.non_finite` is set.
void convolve_non_finite(const Filters& filters, const Window& window, const ConvOperands& operands,
                         size_t pixels, ThreadPool& pool);

}  // namespace onnxrun
