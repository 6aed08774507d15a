// Elementary functions on vectors. Included once for each instruction set.
//
// In float32, exp, expm1, log, tanh, erf and sigmoid are within 4 units in the last place, except
// that a sigmoid below 2e-38 may be 0, as by its formula. In float64 they are the C library's, but
// for tanh. All pass NaN on.
#if defined(ONNXRUN_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_MATH_INL
#undef ONNXRUN_MATH_INL
#else
#define ONNXRUN_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

template <class D>
inline constexpr bool kIsFloat32 = std::is_same_v<hn::TFromD<D>, float>;

/// A constant in every lane.
template <class D>
HWY_INLINE hn::Vec<D> splat(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

// These two keep a NaN in `x`.
template <class V>
HWY_INLINE V at_most(V x, V limit) {
  return kMinMaxPickSecond ? hn::Min(limit, x) : hn::IfThenElse(hn::Gt(x, limit), limit, x);
}
template <class V>
HWY_INLINE V at_least(V x, V limit) {
  return kMinMaxPickSecond ? hn::Max(limit, x) : hn::IfThenElse(hn::Lt(x, limit), limit, x);
}

/// Applies a function of the C library to each lane.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> per_lane(D d, hn::Vec<D> x, std::type_identity_t<T (*)(T)> function) {
  HWY_ALIGN T lanes[hn::MaxLanes(d)];
  hn::Store(x, d, lanes);
  for (T& lane : lanes) lane = function(lane);
  return hn::Load(d, lanes);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> per_lane(D d, hn::Vec<D> a, hn::Vec<D> b,
                               std::type_identity_t<T (*)(T, T)> function) {
  HWY_ALIGN T lanes[2][hn::MaxLanes(d)];
  hn::Store(a, d, lanes[0]);
  hn::Store(b, d, lanes[1]);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) lanes[0][i] = function(lanes[0][i], lanes[1][i]);
  return hn::Load(d, lanes[0]);
}

/// `fast` in the lanes where it is `valid`, and the C library's `function` of x in the others.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> where_valid(D d, hn::Mask<D> valid, hn::Vec<D> fast, hn::Vec<D> x,
                                  std::type_identity_t<T (*)(T)> function) {
  if (HWY_LIKELY(hn::AllTrue(d, valid))) return fast;
  return hn::IfThenElse(valid, fast, per_lane(d, x, function));
}

/// The same, where float64 is too rare to be worth the code: it goes to the C library.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> where_valid_float32(D d, hn::Mask<D> valid, hn::Vec<D> fast, hn::Vec<D> x,
                                          std::type_identity_t<T (*)(T)> function) {
  return kIsFloat32<D> ? where_valid(d, valid, fast, x, function) : per_lane(d, x, function);
}

/// The polynomial with these coefficients, highest power first.
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> polynomial(D d, hn::Vec<D> x, float highest, Rest... rest) {
  hn::Vec<D> sum = hn::Set(d, highest);
  ((sum = hn::MulAdd(sum, x, hn::Set(d, rest))), ...);
  return sum;
}

/// Splits e^x into 2^n (1 + excess), and sets `power` to 2^(n + shift).
template <class D>
HWY_INLINE hn::Vec<D> exp_excess(D d, hn::Vec<D> x, float shift, hn::Vec<D>& power) {
  // Adding 1.5 * 2^23 leaves n in the low bits, and the 127 makes that an exponent field.
  const auto rounder = hn::Set(d, 0x1.8p23F + 127 + shift);
  const auto shifted = hn::MulAdd(x, hn::Set(d, 1.442695F), rounder);
  power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), shifted)));
  // ln 2 comes in two parts, the first so short that its product with n is exact.
  const auto n = hn::Sub(shifted, rounder);
  const auto r =
      hn::MulAdd(n, hn::Set(d, -1.4286068e-6F), hn::MulAdd(n, hn::Set(d, -0x1.62E4p-1F), x));
  // A minimax fit of (e^r - 1 - r) / r^2 on |r| <= ln(2) / 2.
  const auto rest =
      polynomial(d, r, 0.0013882522F, 0.008366522F, 0.0416672F, 0.16666543F, 0.49999997F);
  return hn::MulAdd(hn::Mul(r, r), rest, r);
}

/// e^x, but 0 below 2e-38. For what is added to 1.
template <class D>
HWY_INLINE hn::Vec<D> normal_exp(D d, hn::Vec<D> x) {
  if constexpr (kIsFloat32<D>) {
    // With half the power, the lower bound gives 0, and 2^128 never stands alone.
    hn::Vec<D> half_power;
    const auto excess =
        exp_excess(d, at_most(at_least(x, splat(d, -87.3)), splat(d, 89)), -1, half_power);
    return hn::Mul(hn::MulAdd(excess, splat(d, 2), splat(d, 2)), half_power);
  } else {
    return per_lane(d, x, std::exp);
  }
}

/// Where exp_of_negative() reaches 0: at `bound`, 2^(n + shift) has an exponent field of zero.
struct Underflow {
  float bound;
  float shift;
  /// 2^-shift.
  float scale;
};
/// Through all the subnormal numbers.
inline constexpr Underflow kGradual{-106, 26, 0x1p-26F};

/// e^x for x <= 0.
template <class D>
HWY_INLINE hn::Vec<D> exp_of_negative(D d, hn::Vec<D> x, Underflow underflow = kGradual) {
  if constexpr (kIsFloat32<D>) {
    hn::Vec<D> power;
    const auto excess =
        exp_excess(d, at_least(x, hn::Set(d, underflow.bound)), underflow.shift, power);
    const auto scale = hn::Set(d, underflow.scale);
    return hn::Mul(hn::MulAdd(excess, scale, scale), power);
  } else {
    return per_lane(d, x, std::exp);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  const auto normal = normal_exp(d, x);
  const auto is_tiny = hn::Lt(x, splat(d, -86));
  if (!kIsFloat32<D> || HWY_LIKELY(hn::AllFalse(d, is_tiny))) return normal;
  return hn::IfThenElse(is_tiny, exp_of_negative(d, x), normal);
}

/// e^x - 1, for x up to 88.
template <class D>
HWY_INLINE hn::Vec<D> bounded_expm1(D d, hn::Vec<D> x) {
  if constexpr (kIsFloat32<D>) {
    hn::Vec<D> power;
    const auto excess = exp_excess(d, at_least(x, splat(d, -20)), 0, power);
    return hn::MulAdd(power, excess, hn::Sub(power, splat(d, 1)));
  } else {
    return per_lane(d, x, std::expm1);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> expm1(D d, hn::Vec<D> x) {
  return where_valid_float32(d, hn::Lt(x, splat(d, 88)), hn::CopySign(bounded_expm1(d, x), x), x,
                             std::expm1);
}

template <class D>
HWY_INLINE hn::Vec<D> log(D d, hn::Vec<D> x) {
  return where_valid_float32(d, hn::And(hn::Gt(x, hn::Zero(d)), hn::IsFinite(x)), hn::Log(d, x), x,
                             std::log);
}

template <class D>
HWY_INLINE hn::Vec<D> log1p(D d, hn::Vec<D> x) {
  const auto valid = hn::And(hn::Gt(x, splat(d, -1)), hn::IsFinite(x));
  return where_valid_float32(d, valid, hn::Log1p(d, x), x, std::log1p);
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  return hn::Div(splat(d, 1), hn::Add(splat(d, 1), normal_exp(d, hn::Neg(x))));
}

/// x sigmoid(x slope). The exponent is a rounded product anyway, so it may as well be in base 2,
/// which saves a third of the time.
template <class D>
HWY_INLINE hn::Vec<D> swish(D d, hn::Vec<D> x, hn::Vec<D> slope) {
  if constexpr (kIsFloat32<D>) {
    // At the bounds, the power's exponent field makes it 0 and infinity.
    const auto exponent = hn::Mul(x, hn::Mul(slope, splat(d, -1.4426950408889634)));
    const auto bounded = at_most(at_least(exponent, splat(d, -127)), splat(d, 128));
    const auto rounder = hn::Set(d, 0x1.8p23F + 127);
    const auto shifted = hn::Add(bounded, rounder);
    const auto power =
        hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), shifted)));
    // A least-squares fit of 2^r on |r| <= 1/2.
    const auto rest = polynomial(d, hn::Sub(bounded, hn::Sub(shifted, rounder)), 0.0013218672F,
                                 0.009671698F, 0.05550893F, 0.24022238F, 0.6931469F, 1.0F);
    return hn::Div(x, hn::MulAdd(rest, power, splat(d, 1)));
  } else {
    return hn::Div(x, hn::Add(splat(d, 1), normal_exp(d, hn::Neg(hn::Mul(x, slope)))));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  const auto exponent = hn::Mul(hn::Abs(x), splat(d, -2));
  const auto t = kIsFloat32<D> ? bounded_expm1(d, exponent)
                               : hn::CallExpm1(d, at_least(exponent, splat(d, -50)));
  return hn::CopySign(hn::Div(t, hn::Add(t, splat(d, 2))), x);
}

/// ln erfc(a) for float32 a >= 0: a minimax fit up to 4, beyond which erf is 1, and a tangent on.
template <class D>
HWY_INLINE hn::Vec<D> log_erfc(D d, hn::Vec<D> a) {
  return hn::Mul(a, polynomial(d, at_most(a, splat(d, 4)), 5.6246777e-06F, -8.50202e-05F,
                               0.0005188248F, -0.001468233F, -2.3461067e-05F, 0.019241344F,
                               -0.10279769F, -0.6366178F, -1.1283792F));
}

template <class D>
HWY_INLINE hn::Vec<D> erf(D d, hn::Vec<D> x) {
  if constexpr (kIsFloat32<D>) {
    return hn::CopySign(bounded_expm1(d, log_erfc(d, hn::Abs(x))), x);
  } else {
    return per_lane(d, x, std::erf);
  }
}

/// The normal distribution function of -a, for float32 a >= 0.
template <class D>
HWY_INLINE hn::Vec<D> normal_tail(D d, hn::Vec<D> a) {
  if constexpr (hn::MaxLanes(D()) >= 8) {
    // For each k up to 7, a least-squares fit in t, where a = 0.8 (k + t) and |t| <= 1/2. A row has
    // one power's coefficients, the highest first. Looking them up is three times as fast as exp.
    HWY_ALIGN static constexpr float kFits[8 * 8 + 8] = {
        2.4038569e-04F,  -9.6282005e-05F, -7.946345e-05F,  5.5879027e-05F,   4.2218376e-06F,
        -5.0239983e-06F, -7.766638e-07F,  -3.8202774e-08F, 2.436571e-09F,    7.3862635e-04F,
        -2.46499e-04F,   -1.8485934e-04F, 4.6259152e-05F,  2.1894943e-05F,   2.2884963e-06F,
        9.337604e-08F,   -3.2665124e-03F, 3.420836e-04F,   1.7559032e-03F,   -9.84149e-05F,
        -3.0159537e-04F, -5.968891e-05F,  -4.324458e-06F,  -1.3817385e-07F,  -9.15487e-10F,
        -9.3311155e-03F, -1.3349049e-03F, 2.5317494e-03F,  9.429604e-04F,    1.1874127e-04F,
        6.49295e-06F,    1.6702725e-07F,  3.4042962e-02F,  8.899072e-03F,    -1.4765444e-02F,
        -9.096403e-03F,  -1.8798806e-03F, -1.712895e-04F,  -7.4450604e-06F,  -1.5980135e-07F,
        8.610773e-11F,   7.416088e-02F,   5.6791566e-02F,  1.7198997e-02F,   2.441296e-03F,
        1.7130333e-04F,  6.08467e-06F,    1.1078633e-07F,  -3.1915382e-01F,  -2.3175323e-01F,
        -8.8736676e-02F, -1.7915623e-02F, -1.9072684e-03F, -1.07064516e-04F, -3.1691654e-06F,
        -4.9469186e-08F, 5.e-01F,         2.118554e-01F,   5.4799292e-02F,   8.197536e-03F,
        6.8713794e-04F,  3.1671247e-05F,  7.9333097e-07F,  1.0717909e-08F};
    const hn::RebindToSigned<D> ints;
    const auto rounder = hn::Set(d, 0x1.8p23F);
    const auto shifted = hn::MulAdd(a, splat(d, 1.25), rounder);
    const auto t = hn::MulAdd(a, splat(d, 1.25), hn::Sub(rounder, shifted));
    const auto k = hn::IndicesFromVec(d, hn::And(hn::BitCast(ints, shifted), hn::Set(ints, 7)));
    hn::Vec<D> sum = hn::TableLookupLanes(hn::LoadU(d, kFits), k);
#pragma GCC unroll 8
    for (size_t row = 1; row < 8; ++row)
      sum = hn::MulAdd(sum, t, hn::TableLookupLanes(hn::LoadU(d, kFits + 8 * row), k));
    // By the definition, 1 + erf is 0 in float32 well before that.
    return hn::IfThenElseZero(hn::Lt(a, splat(d, 5.9)), sum);
  } else {
    hn::Vec<D> half_power;
    const auto logarithm = log_erfc(d, hn::Mul(a, splat(d, 0.70710678118654752)));
    const auto excess = exp_excess(d, at_least(logarithm, splat(d, -87.3)), -1, half_power);
    return hn::MulAdd(excess, half_power, half_power);
  }
}

/// x times the normal distribution function of x.
template <class D>
HWY_INLINE hn::Vec<D> gelu(D d, hn::Vec<D> x) {
  if constexpr (kIsFloat32<D>) {
    const auto tail = normal_tail(d, hn::Abs(x));
    return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(splat(d, 1), tail)));
  } else {
    const auto scaled = hn::Mul(x, splat(d, -0.70710678118654752));
    return hn::Mul(hn::Mul(x, splat(d, 0.5)), per_lane(d, scaled, std::erfc));
  }
}

/// GELU's approximation by tanh, with (1 + tanh u) / 2 written as sigmoid(2u).
template <class D>
HWY_INLINE hn::Vec<D> gelu_tanh(D d, hn::Vec<D> x) {
  constexpr double kScale = 2 * 0.79788456080286536;
  const auto slope = hn::MulAdd(hn::Mul(x, x), splat(d, kScale * 0.044715), splat(d, kScale));
  return swish(d, x, slope);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
