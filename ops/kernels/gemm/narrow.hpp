#pragma once

// What gemm.cpp and panels.cpp need for panels of 16-bit numbers.

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// Turns a stretch of a float32 panel, an even number of rows of `width` columns, into `format`.
/// Returns false if a number is not finite there or, where `exact`, would change. int16 also writes
/// what each column is to be multiplied by.
bool narrow_panel(PanelFormat format, bool exact, const float* panel, size_t rows, size_t width,
                  float* words, float* scales);

size_t int16_scratch_floats(const PackedMatrix& b, size_t rows);
void multiply_int16(const Product& product, ThreadPool& pool);

}  // namespace onnxrun
