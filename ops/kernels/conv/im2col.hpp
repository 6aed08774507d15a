#pragma once

// A convolution as one banded product (gemm/bands.hpp), which copies its rows anyway.

#include "ops/kernels/conv/operands.hpp"

namespace onnxrun {

/// Whether convolve_in_bands() takes these.
bool fits_bands(const Filters& filters, const Window& window);

/// `filters` is banded, and `scratch` has its scratch_floats() for each thread.
void convolve_in_bands(const PackedMatrix& filters, const Window& window, size_t pixels,
                       const ConvOperands& operands, float* scratch, ThreadPool& pool);

}  // namespace onnxrun
