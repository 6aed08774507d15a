#pragma once

// The inner loops of a Reduction.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "onnxrun/dtype.hpp"

namespace onnxrun {

/// How elements combine. Integers wrap, and `max` and `min` pass NaN on.
enum class Fold : uint8_t { sum, sum_magnitudes, sum_squares, product, max, min };

/// What folding nothing gives.
template <class T>
constexpr T fold_identity(Fold fold) {
  using Limits = std::numeric_limits<T>;
  if (fold == Fold::max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (fold == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return fold == Fold::product ? 1 : 0;
}

/// Both loops fold `length` elements into each of `count` adjacent results.
struct FoldLoops {
  using Loop = void (*)(const void* source, void* target, int64_t count, int64_t length,
                        int64_t stride);
  /// A result's elements are adjacent, and the next one's start `stride` later.
  Loop rows = nullptr;
  /// A result's elements are `stride` apart, and the next one's are beside them.
  Loop columns = nullptr;
};

/// For float32, float64 and integers of 32 or 64 bits; `max` and `min` also for 8 bits and
/// booleans.
FoldLoops choose_fold(DType dtype, Fold fold);
/// The common ones among those, which use vectors. Null for the others.
FoldLoops choose_vector_fold(DType dtype, Fold fold);

/// What is done to each result of a fold.
struct Finish {
  int64_t divisor = 1;
  bool root = false;
};
void finish_floats(float* values, size_t count, Finish finish);

}  // namespace onnxrun
