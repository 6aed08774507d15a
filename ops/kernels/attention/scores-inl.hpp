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
  const auto blank = plan.unattended == Unattended::zero  ? hn::Eq(total, zero)
                     : plan.unattended == Unattended::nan ? hn::Lt(zero, zero)
                                                          : hn::Not(hn::Gt(total, zero));
  const auto factor = hn::Div(splat<T>(1), total);
  line.each(
      [=](auto at) { at.store(hn::IfThenZeroElse(blank, hn::Mul(at.load(sums), factor)), sums); });
}

}  // namespace onnxrun::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
