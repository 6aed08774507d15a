// What both ways of attending share. Included once for each instruction set.
#if defined(ONNXRUN_ATTENTION_SCORES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_ATTENTION_SCORES_INL
#undef ONNXRUN_ATTENTION_SCORES_INL
#else
#define ONNXRUN_ATTENTION_SCORES_INL
#endif

#include "ops/kernels/attention/attention.hpp"
#include "ops/kernels/simd/register_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE::attention {

/// A block's scores, the queries and their results then share the L1 cache.
constexpr int64_t kKeyBlock = 64;

template <class T>
KeySpan span_of(const AttentionPlan& plan, const AttentionData<T>& data, int64_t b) {
  return data.spans ? data.spans(b) : KeySpan{plan.keys, 0};
}

template <class T>
HWY_INLINE VectorOf<T> capped(VectorOf<T> scores, T cap) {
  const hn::ScalableTag<T> d;
  return hn::Mul(tanh(d, hn::Div(scores, splat(cap))), splat(cap));
}

template <class Vector>
HWY_INLINE Vector masked(Vector scores, Vector mask, bool selects) {
  if (!selects) return hn::Add(scores, mask);
  return hn::IfThenElse(hn::Eq(mask, hn::Zero(hn::DFromV<Vector>())), scores, mask);
}

/// Whether `holds` for all of `rows` by `columns` elements. False unless they are adjacent in one
/// of the two directions.
template <class T, class Test>
HWY_INLINE bool all_hold(const T* first, int64_t rows, int64_t columns, HeadStrides strides,
                         const Test& holds) {
  const hn::ScalableTag<T> d;
  if (strides.element != 1) {
    std::swap(rows, columns);
    std::swap(strides.position, strides.element);
  }
  if (strides.element != 1) return false;
  for (int64_t row = 0; row < (strides.position == 0 ? 1 : rows); ++row) {
    const T* entries = first + row * strides.position;
    auto all = hn::FirstN(d, kLanesOf<T>);
    Line<T>::row(columns).each(
        [&](auto at) { all = hn::And(all, holds(at.pad(at.load(entries), entries[0]))); });
    if (!hn::AllTrue(d, all)) return false;
  }
  return true;
}

/// Whether all magnitudes are below `bound`, as for all_hold().
template <class T>
[[gnu::flatten]] HWY_NOINLINE bool is_within(T bound, const T* first, int64_t rows, int64_t columns,
                                             const HeadStrides& strides) {
  return all_hold(first, rows, columns, strides,
                  [bound](VectorOf<T> x) { return hn::Lt(hn::Abs(x), splat(bound)); });
}

/// What to subtract from scores: their maximum, unless all are masked.
template <class T>
HWY_INLINE VectorOf<T> shift_for(VectorOf<T> top) {
  return hn::IfThenZeroElse(hn::Eq(top, splat(-kInfinity<T>)), top);
}

/// Turns sums weighted by powers into means, given the `total` of those powers.
template <class T>
HWY_INLINE void divide(const AttentionPlan& plan, Line<T> line, T* sums, VectorOf<T> total) {
  using Unattended = AttentionPlan::Unattended;
  const auto zero = splat<T>(0);
  const auto blank = plan.unattended == Unattended::zero ? hn::Eq(total, zero) : hn::Lt(zero, zero);
  const auto factor = hn::Div(splat<T>(1), total);
  line.each(
      [=](auto at) { at.store(hn::IfThenZeroElse(blank, hn::Mul(at.load(sums), factor)), sums); });
}

}  // namespace onnxrun::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
