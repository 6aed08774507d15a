#pragma once

// What panels.cpp needs for panels of 16-bit numbers.

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// Turns a stretch of a float32 panel, an even number of rows of `width` columns, into `format`.
/// Returns false if a number is not finite there or, where `exact`, would change. int16 also writes
/// the columns' scales and corrections; see PackedMatrix.
bool narrow_panel(PanelFormat format, bool exact, const float* panel, size_t rows, size_t width,
                  float* words, float* scales, float* corrections);

}  // namespace onnxrun
