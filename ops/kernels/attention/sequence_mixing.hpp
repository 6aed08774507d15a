#pragma once

// Small kernels that work on one token, in float32.

#include <cstdint>

namespace onnxrun {

/// Rotary position embedding.
struct Rotation {
  /// Turns the first `pairs` pairs of each head's `depth` elements and copies the rest. A pair is
  /// two neighbours if `interleaved`, otherwise two elements `pairs` apart. `y` may be `x`.
  template <class T>
  void operator()(int64_t heads, const T* x, int64_t x_stride, const T* cos, const T* sin, T* y,
                  int64_t y_stride) const;
  /// Whether T may be uint16_t, for the bits of float16, as well as float.
  static bool takes_float16(bool interleaved);

  int64_t depth;
  int64_t pairs;
  bool interleaved;
};

/// out = (start + vector^T * matrix) * scale, for a dense [rows, columns] matrix. A null `start` is
/// zeros.
void sum_weighted_rows(const float* vector, const float* matrix, int64_t rows, int64_t columns,
                       const float* start, float scale, float* out);

/// matrix[i][j] = matrix[i][j] * keep[i] + left[i] * right[j]
void decay_and_add_outer(float* matrix, int64_t rows, int64_t columns, const float* keep,
                         const float* left, const float* right);

}  // namespace onnxrun
