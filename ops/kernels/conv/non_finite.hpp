#pragma once

// Convolution as it is defined, for filters whose infinities or NaN the faster methods would lose.

#include "ops/kernels/conv/operands.hpp"

namespace onnxrun {

/// Computes all of `pixels` outputs in plain loops. `operands.non_finite` is set.
void convolve_non_finite(const Filters& filters, const Window& window, const ConvOperands& operands,
                         size_t pixels, ThreadPool& pool);

}  // namespace onnxrun
