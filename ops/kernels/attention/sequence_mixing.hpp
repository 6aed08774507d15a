#pragma once

// Small float32 kernels that work on one token.

#include <cstdint>

namespace onnxrun {

/// Rotary position embedding.
struct Rotation {
  /// Turns the first `pairs` pairs of each head's `depth` elements and copies the rest. A pair is
  /// two neighbours if `interleaved`, otherwise two elements `pairs` apart. `y` may be `x`.
  void operator()(int64_t heads, const float* x, int64_t x_stride, const float* cos,
                  const float* sin, float* y, int64_t y_stride) const;

  int64_t depth;
  int64_t pairs;
  bool interleaved;
};

/// out += vector^T * matrix, for a dense [rows, columns] matrix.
void add_weighted_rows(const float* vector, const float* matrix, int64_t rows, int64_t columns,
                       float* out);

/// matrix[i][j] = matrix[i][j] * keep[i] + left[i] * right[j]
void decay_and_add_outer(float* matrix, int64_t rows, int64_t columns, const float* keep,
                         const float* left, const float* right);

}  // namespace onnxrun
