#include "ops/kernels/reduction/fold.hpp"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/reduction/fold.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <class T, Fold kFold>
struct Folder {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr bool kExtreme = kFold == Fold::max || kFold == Fold::min;

  static HWY_INLINE V identity() { return hn::Set(D(), fold_identity<T>(kFold)); }

  static HWY_INLINE V combine(V a, V b) {
    if constexpr (kExtreme && std::is_floating_point_v<T> && kMinMaxPickSecond) {
      // Here one of the two orders passes a NaN on, and no further bits make a NaN a number.
      return kFold == Fold::max ? hn::Or(hn::Max(a, b), hn::Max(b, a))
                                : hn::Or(hn::Min(a, b), hn::Min(b, a));
    } else if constexpr (kExtreme && std::is_floating_point_v<T>) {
      // A NaN in `a` stays because it loses no comparison.
      const auto beaten = kFold == Fold::max ? hn::Gt(b, a) : hn::Lt(b, a);
      return hn::IfThenElse(hn::Or(beaten, hn::IsNaN(b)), b, a);
    } else if constexpr (kExtreme) {
      return kFold == Fold::max ? hn::Max(a, b) : hn::Min(a, b);
    } else if constexpr (kFold == Fold::product) {
      return hn::Mul(a, b);
    } else {
      return hn::Add(a, b);
    }
  }

  static HWY_INLINE V term(V x) {
    if constexpr (kFold == Fold::sum_magnitudes) return hn::Abs(x);
    if constexpr (kFold == Fold::sum_squares) return hn::Mul(x, x);
    return x;
  }

  // Folds `count` vectors that lie `stride` apart into `total`, in four independent chains.
  static HWY_INLINE V fold(V total, const T* x, int64_t count, int64_t stride) {
    const auto at = [&](int64_t i) HWY_ATTR { return term(hn::LoadU(D(), x + i * stride)); };
    if (count >= 4) {
      V a = at(0), b = at(1), c = at(2), d = at(3);
      for (x += 4 * stride, count -= 4; count >= 4; x += 4 * stride, count -= 4) {
        a = combine(a, at(0));
        b = combine(b, at(1));
        c = combine(c, at(2));
        d = combine(d, at(3));
      }
      total = combine(total, combine(combine(a, b), combine(c, d)));
    }
    for (; count > 0; x += stride, --count) total = combine(total, at(0));
    return total;
  }

  // Folds the lanes of a vector, by halves.
  template <size_t kHalf = kLanes / 2>
  static HWY_INLINE T across(V total) {
    if constexpr (kHalf == 0) {
      return hn::GetLane(total);
    } else {
      if constexpr (kHalf * sizeof(T) == 32) {
        total = combine(total, hn::ConcatUpperUpper(D(), total, total));
      } else if constexpr (kHalf * sizeof(T) == 16) {
        total = combine(total, hn::SwapAdjacentBlocks(total));
      } else {
        total = combine(total, hn::ShiftRightLanes<kHalf>(D(), total));
      }
      return across<kHalf / 2>(total);
    }
  }

  static void rows(const void* source, void* target, int64_t count, int64_t length,
                   int64_t stride) {
    const int64_t whole = length / kLanes;
    const int64_t rest = length % kLanes;
    const auto in_rest = hn::FirstN(D(), rest);
    const T* x = static_cast<const T*>(source);
    for (int64_t row = 0; row < count; ++row, x += stride) {
      V total = identity();
      if (rest > 0) {
        const T* tail = x + whole * kLanes;
        const bool rows_follow = (count - 1 - row) * stride + rest >= kLanes;
        const V loaded = rows_follow ? hn::LoadU(D(), tail) : load_n(D(), tail, rest);
        total = hn::IfThenElse(in_rest, term(loaded), total);
      }
      static_cast<T*>(target)[row] = across(fold(total, x, whole, kLanes));
    }
  }

  static void columns(const void* source, void* target, int64_t count, int64_t length,
                      int64_t stride) {
    // A few rows at a time are read from end to end, which the prefetcher can follow.
    const int64_t group = count <= 8 * kLanes ? 64 : 8;
    const int64_t whole = count / kLanes * kLanes;
    const T* x = static_cast<const T*>(source);
    T* y = static_cast<T*>(target);
    // The tail's vectors run on into the next row, so only the last rows need partial loads.
    const int64_t unsafe = stride >= kLanes ? 1 : kLanes / stride;
    V tail = identity();
    int64_t row = 0;
    do {
      const int64_t some = std::min(group, length - row);
      for (int64_t column = 0; column < whole; column += kLanes) {
        const V total = row == 0 ? identity() : hn::LoadU(D(), y + column);
        hn::StoreU(fold(total, x + row * stride + column, some, stride), D(), y + column);
      }
      if (whole < count) {
        const int64_t safe = std::clamp<int64_t>(length - row - unsafe, 0, some);
        tail = fold(tail, x + row * stride + whole, safe, stride);
        for (int64_t i = row + safe; i < row + some; ++i) {
          tail = combine(tail, term(load_n(D(), x + i * stride + whole, count - whole)));
        }
      }
    } while ((row += group) < length);
    if (whole < count) store_n(tail, D(), y + whole, count - whole);
  }

  static constexpr FoldLoops kLoops = {rows, columns};
};

template <class T>
FoldLoops extreme_loops(Fold fold) {
  return fold == Fold::max ? Folder<T, Fold::max>::kLoops : Folder<T, Fold::min>::kLoops;
}

FoldLoops float_loops(Fold fold) {
  switch (fold) {
    case Fold::sum: return Folder<float, Fold::sum>::kLoops;
    case Fold::sum_magnitudes: return Folder<float, Fold::sum_magnitudes>::kLoops;
    case Fold::sum_squares: return Folder<float, Fold::sum_squares>::kLoops;
    case Fold::product: return Folder<float, Fold::product>::kLoops;
    default: return extreme_loops<float>(fold);
  }
}

FoldLoops wide_extreme_loops(DType dtype, Fold fold) {
  return dtype == DType::float64 ? extreme_loops<double>(fold) : extreme_loops<int64_t>(fold);
}

void finish_vectors(float* values, size_t count, Finish finish) {
  const Floats d;
  const FloatVector divisor = hn::Set(d, static_cast<float>(finish.divisor));
  for (size_t i = 0; i < count; i += kFloatLanes) {
    FloatVector x = load_up_to(d, values + i, count - i);
    if (finish.divisor != 1) x = hn::Div(x, divisor);
    if (finish.root) x = hn::Sqrt(x);
    store_up_to(x, d, values + i, count - i);
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

// Few loops are worth a copy of the code for each instruction set.
FoldLoops choose_vector_fold(DType dtype, Fold fold) {
  using HWY_NAMESPACE::extreme_loops;
  using HWY_NAMESPACE::Folder;
  if (dtype == DType::float32) return ONNXRUN_DISPATCH(float_loops)(fold);
  if (fold == Fold::max || fold == Fold::min) {
    if (dtype == DType::float64 || dtype == DType::int64)
      return ONNXRUN_DISPATCH(wide_extreme_loops)(dtype, fold);
    if (dtype == DType::int32) return extreme_loops<int32_t>(fold);
    if (dtype == DType::int8) return extreme_loops<int8_t>(fold);
    if (dtype == DType::uint8 || dtype == DType::boolean) return extreme_loops<uint8_t>(fold);
  } else if (fold == Fold::sum) {
    if (dtype == DType::float64) return Folder<double, Fold::sum>::kLoops;
    if (dtype == DType::int32) return Folder<int32_t, Fold::sum>::kLoops;
    if (dtype == DType::int64) return Folder<int64_t, Fold::sum>::kLoops;
  }
  return {};
}

void finish_floats(float* values, size_t count, Finish finish) {
  ONNXRUN_DISPATCH(finish_vectors)(values, count, finish);
}

}  // namespace onnxrun
#endif
