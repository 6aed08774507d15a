// Included once for each instruction set, after <hwy/highway.h>.
#if defined(ONNXRUN_LINE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_LINE_INL
#undef ONNXRUN_LINE_INL
#else
#define ONNXRUN_LINE_INL
#endif

#include <algorithm>
#include <limits>

#include "ops/kernels/simd/math-inl.hpp"
#include "ops/kernels/simd/simd-inl.hpp"
#include "runtime/base/thread_pool.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
template <class T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
HWY_INLINE VectorOf<T> splat(T value) {
  return hn::Set(hn::ScalableTag<T>(), value);
}

/// One vector's worth of a line; unless `kWhole`, only its first `count` lanes exist.
template <class T, bool kWhole>
struct Place {
  static constexpr hn::ScalableTag<T> d{};

  HWY_INLINE VectorOf<T> load(const T* line) const {
    return kWhole ? hn::LoadU(d, line + offset) : load_n(d, line + offset, count);
  }
  HWY_INLINE void store(VectorOf<T> vector, T* line) const {
    kWhole ? hn::StoreU(vector, d, line + offset) : store_n(vector, d, line + offset, count);
  }
  /// `vector`, with `filler` in the lanes that do not exist.
  HWY_INLINE VectorOf<T> pad(VectorOf<T> vector, T filler) const {
    return kWhole ? vector : hn::IfThenElse(hn::FirstN(d, count), vector, splat(filler));
  }

  /// Counts the places of the line.
  int64_t step;
  int64_t offset;
  int64_t count;
};

/// The elements that a reduction combines: one contiguous row, or a vector's width of neighbouring
/// columns, a lane each. Either way a reduction yields a vector that lines up with every place, so
/// an algorithm is written once for any axis.
template <class T>
class Line {
 public:
  using Vector = VectorOf<T>;
  static constexpr int64_t kLanes = kLanesOf<T>;

  static HWY_INLINE Line row(int64_t length) {
    return {true, length / kLanes, (length + kLanes - 1) / kLanes, kLanes, length % kLanes};
  }
  static HWY_INLINE Line columns(int64_t length, int64_t stride, int64_t width) {
    return {false, width == kLanes ? length : 0, length, stride, width};
  }

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for (int64_t i = 0; i < whole; ++i) visit(place<true>(i));
    for (int64_t i = whole; i < steps; ++i) visit(place<false>(i));
  }

  /// The sum of term(place). `kChains` partial sums hide the latency of a cheap term's addition.
  template <int kChains = 4, class Term>
  HWY_INLINE Vector sum(const Term& term) const {
    return sum_of(fold<kChains>(0, term, [](Vector a, Vector b) { return hn::Add(a, b); }));
  }
  /// Completes a sum that was kept lane by lane.
  HWY_INLINE Vector sum_of(Vector lanes) const {
    return is_row ? hn::SumOfLanes(hn::ScalableTag<T>(), lanes) : lanes;
  }
  /// The largest term(place). Whether a NaN counts is left open.
  template <class Term>
  HWY_INLINE Vector max(const Term& term) const {
    const Vector top =
        fold<4>(-kInfinity<T>, term, [](Vector a, Vector b) { return hn::Max(a, b); });
    return is_row ? hn::MaxOfLanes(hn::ScalableTag<T>(), top) : top;
  }

  bool is_row;
  /// The first `whole` of the `steps` places are full; the others have `width` lanes.
  int64_t whole;
  int64_t steps;
  int64_t stride;
  int64_t width;

 private:
  /// Long sums go by stretches, which bounds their rounding error.
  static constexpr int64_t kStretch = 1024;

  template <bool kWhole>
  HWY_INLINE Place<T, kWhole> place(int64_t step) const {
    return {step, step * stride, width};
  }

  template <int kChains, class Term, class Combine>
  HWY_INLINE Vector fold(T identity, const Term& term, const Combine& combine) const {
    Vector total = splat(identity);
    int64_t i = 0;
    while (i + kChains <= whole) {
      Vector chains[kChains];
#pragma GCC unroll 4
      for (Vector& chain : chains) chain = splat(identity);
      for (const int64_t end = std::min(whole, i + kStretch); i + kChains <= end; i += kChains) {
#pragma GCC unroll 4
        for (int c = 0; c < kChains; ++c) chains[c] = combine(chains[c], term(place<true>(i + c)));
      }
#pragma GCC unroll 4
      for (const Vector& chain : chains) total = combine(total, chain);
    }
    if constexpr (kChains > 1) {
      for (; i < whole; ++i) total = combine(total, term(place<true>(i)));
    }
    for (; i < steps; ++i) {
      const auto at = place<false>(i);
      total = combine(total, at.pad(term(at), identity));
    }
    return total;
  }
};

/// Calls visit(line, offset of its first element, its index in [outer, inner]) for the lines along
/// the middle axis of an [outer, length, inner] array. `cost` is in nanoseconds a vector.
template <class T, class Visit>
HWY_INLINE void for_each_line(int64_t outer, int64_t length, int64_t inner, double cost,
                              ThreadPool& pool, const Visit& visit) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const int64_t strips = ceil_div(inner, kLanes);
  const int64_t steps = inner == 1 ? ceil_div(length, kLanes) : length;
  pool.for_ranges(outer * strips, cost * (steps + 4), [&](size_t first, size_t last, size_t) {
    int64_t slab = first / strips;
    int64_t column = first % strips * kLanes;
    for (size_t i = first; i < last; ++i) {
      const Line<T> line = inner == 1
                               ? Line<T>::row(length)
                               : Line<T>::columns(length, inner, std::min(kLanes, inner - column));
      visit(line, slab * length * inner + column, slab * inner + column);
      column += kLanes;
      if (column >= inner) {
        column = 0;
        ++slab;
      }
    }
  });
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
