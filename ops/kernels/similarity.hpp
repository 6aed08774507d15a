#pragma once

// The kernel functions of support vector machines, and the squashing of their scores.

#include <span>

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

struct Similarity {
  enum class Kind : uint8_t { linear, polynomial, gaussian, sigmoid };
  Kind kind = Kind::linear;
  float gamma = 0;
  float offset = 0;
  float degree = 0;
};

/// Compares each dense row of `x` with each column of `vectors`, which is in panels. `y` has the
/// stride round_up(vectors.columns, float_lanes()), and its padding is overwritten.
void similarities(const Similarity& similarity, const float* x, size_t rows,
                  const PackedMatrix& vectors, float* y);

void logistic_in_place(std::span<float> values);

}  // namespace onnxrun
