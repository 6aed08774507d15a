#pragma once

// What panels.cpp needs for panels of 16-bit numbers.

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// Turns a stretch of a float32 panel, an even number of rows of `width` columns, into 16-bit
/// floats. Returns false if a number is not finite there or, where `exact`, would change.
bool narrow_to_floats(PanelFormat format, bool exact, const float* panel, size_t rows, size_t width,
                      float* words);

/// Adds the magnitudes in such a stretch to float_lanes() sums for each row.
void measure_rows(const float* panel, size_t rows, size_t width, float* sums);

/// Where a stretch of a panel goes in a matrix of int16; see PackedMatrix.
struct IntegerStretch {
  float* words;
  float* scales;
  float* corrections;
  const float* row_scales;
};
/// Returns false if a number is not finite.
bool narrow_to_integers(const float* panel, size_t rows, size_t width,
                        const IntegerStretch& target);

}  // namespace onnxrun
