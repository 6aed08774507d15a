#pragma once

#include "ops/families/attention/heads.hpp"
#include "ops/kernels/attention/sequence_mixing.hpp"

namespace onnxrun {

/// Tables of cosines and sines with a row for each position.
class RotaryTables {
 public:
  /// `rotated` is how many of a head's `depth` elements turn.
  RotaryTables(const Prepare& op, size_t cos_input, int64_t depth, int64_t rotated,
               bool interleaved);

  /// Rotates every head of every token by the row position(batch entry, token).
  template <class T>
  void apply(Run& run, const Heads& heads, const T* x, const HeadStrides& y_strides, T* y,
             FunctionRef<int64_t(int64_t, int64_t)> position) const;

 private:
  size_t cos_input_;
  int64_t rows_;
  int64_t row_length_;
  Rotation rotation_;
};

}  // namespace onnxrun
