#pragma once

// Pooling and depthwise convolution of images with too few channels to fill a vector, planes among
// them. The lanes run along a padded stretch of a line instead, and every position in it is
// computed, whatever the stride.

#include <cstddef>

#include "ops/kernels/conv/stencil.hpp"

namespace onnxrun {

bool is_narrow(const Stencil& stencil);
/// For each thread.
size_t narrow_scratch_bytes(const Stencil& stencil);
void run_narrow(const Stencil& stencil, const ConvOperands& operands, std::byte* scratch,
                ThreadPool& pool);

}  // namespace onnxrun
