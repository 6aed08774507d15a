#pragma once

// Pooling of images with too few channels to fill a vector. The lanes run along a line instead:
// first the source lines are folded into one, and then its taps.

#include <cstddef>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/stencil.hpp"

namespace onnxrun {

/// The floats of working memory that pool_narrow_lines() needs, or 0 if it does not suit.
size_t narrow_pool_floats(const Stencil& stencil);

/// Computes the output lines [first, last) of a dense `y`.
void pool_narrow_lines(const Stencil& stencil, const float* x, float* y, size_t first, size_t last,
                       SourceLine* lines, float* memory);

}  // namespace onnxrun
