#pragma once

// A convolution as the product of its filters and a matrix that has a row for each output pixel,
// with the inputs in its window. That matrix is gathered a few rows at a time.

#include "ops/kernels/conv/operands.hpp"

namespace onnxrun {

/// The floats that convolve_pixels() needs in `scratch`.
size_t im2col_size(const Filters& filters, const Window& window);
/// Computes `count` output pixels from `first` on, with `operands.filters`, which are not
/// depthwise. Does not call `operands.finish`.
void convolve_pixels(const Filters& filters, const Window& window, const ConvOperands& operands,
                     size_t first, size_t count, float* scratch);

/// Whether convolve_in_bands() takes these.
bool fits_bands(const Filters& filters, const Window& window);
/// Computes all pixels by one banded product (gemm/bands.hpp), which copies its rows anyway.
/// `scratch` has the scratch_floats() of `filters` for each thread.
void convolve_in_bands(const PackedMatrix& filters, const Window& window, size_t pixels,
                       const ConvOperands& operands, float* scratch, ThreadPool& pool);

}  // namespace onnxrun
