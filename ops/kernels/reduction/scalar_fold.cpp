// The folds that are too rare, or gain too little from vectors, to be worth the size of vector
// code.

#include <algorithm>

#include "ops/kernels/reduction/fold.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

template <class T, Fold kFold>
struct ScalarFolder {
  static T combine(T a, T b) {
    if constexpr (kFold == Fold::max) return std::max(a, b);
    if constexpr (kFold == Fold::min) return std::min(a, b);
    return kFold == Fold::product ? a * b : a + b;
  }

  static T term(T x) {
    if constexpr (kFold == Fold::sum_magnitudes) return std::max<T>(x, -x);
    return kFold == Fold::sum_squares ? x * x : x;
  }

  static void rows(const void* source, void* target, int64_t count, int64_t length,
                   int64_t stride) {
    const T* x = static_cast<const T*>(source);
    for (int64_t row = 0; row < count; ++row, x += stride) {
      T even = fold_identity<T>(kFold);
      T odd = length % 2 != 0 ? combine(even, term(x[length - 1])) : even;
      for (int64_t i = 0; i + 1 < length; i += 2) {
        even = combine(even, term(x[i]));
        odd = combine(odd, term(x[i + 1]));
      }
      static_cast<T*>(target)[row] = combine(even, odd);
    }
  }

  static void columns(const void* source, void* target, int64_t count, int64_t length,
                      int64_t stride) {
    const T* x = static_cast<const T*>(source);
    T* y = static_cast<T*>(target);
    for (int64_t i = 0; i < count; ++i) {
      y[i] = length % 2 != 0 ? term(x[(length - 1) * stride + i]) : fold_identity<T>(kFold);
    }
    for (int64_t pairs = length / 2; pairs > 0; --pairs, x += 2 * stride) {
      for (int64_t i = 0; i < count; ++i)
        y[i] = combine(y[i], combine(term(x[i]), term(x[stride + i])));
    }
  }

  static constexpr FoldLoops kLoops = {rows, columns};
};

template <class T>
FoldLoops extreme_loops(Fold fold) {
  return fold == Fold::max ? ScalarFolder<T, Fold::max>::kLoops
                           : ScalarFolder<T, Fold::min>::kLoops;
}

template <class T>
FoldLoops arithmetic_loops(Fold fold) {
  if (fold == Fold::product) return ScalarFolder<T, Fold::product>::kLoops;
  if (fold == Fold::sum_squares) return ScalarFolder<T, Fold::sum_squares>::kLoops;
  return ScalarFolder<T, Fold::sum_magnitudes>::kLoops;
}

}  // namespace

FoldLoops choose_fold(DType dtype, Fold fold) {
  if (fold == Fold::sum_magnitudes && is_unsigned_integer(dtype)) fold = Fold::sum;
  const bool extreme = fold == Fold::max || fold == Fold::min;
  // Unsigned integers wrap as signed ones do.
  if (!extreme && dtype == DType::uint32) dtype = DType::int32;
  if (!extreme && dtype == DType::uint64) dtype = DType::int64;
  if (const FoldLoops loops = choose_vector_fold(dtype, fold); loops.rows != nullptr) return loops;
  switch (dtype) {
    case DType::float64: return arithmetic_loops<double>(fold);
    case DType::int32: return arithmetic_loops<int32_t>(fold);
    case DType::int64: return arithmetic_loops<int64_t>(fold);
    case DType::uint32: return extreme_loops<uint32_t>(fold);
    case DType::uint64: return extreme_loops<uint64_t>(fold);
    default: fail("{} is not supported here", dtype);
  }
}

}  // namespace onnxrun
