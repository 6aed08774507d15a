// Arithmetic on two or more numbers.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/elementwise/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "ops/families/elementwise/define-inl.hpp"
#include "ops/families/elementwise/special.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

struct Add {
  static auto floats(auto /*d*/, auto a, auto b) { return hn::Add(a, b); }
  static auto wrapping(auto /*d*/, auto a, auto b) { return hn::Add(a, b); }
};
struct Sub {
  static auto floats(auto /*d*/, auto a, auto b) { return hn::Sub(a, b); }
  static auto wrapping(auto /*d*/, auto a, auto b) { return hn::Sub(a, b); }
};
struct Mul {
  static auto floats(auto /*d*/, auto a, auto b) { return hn::Mul(a, b); }
  template <class D>
  static auto wrapping(D d, auto a, auto b) {
    if constexpr (sizeof(hn::TFromD<D>) > 1) {
      return hn::Mul(a, b);
    } else {
      // Bytes are multiplied as the halves of pairs.
      const hn::Repartition<uint16_t, D> pairs;
      const auto x = hn::BitCast(pairs, a);
      const auto y = hn::BitCast(pairs, b);
      const auto low = hn::Set(pairs, 0xFF);
      return hn::BitCast(d, hn::Or(hn::And(low, hn::Mul(x, y)),
                                   hn::Mul(hn::AndNot(low, x), hn::ShiftRight<8>(y))));
    }
  }
};

template <class T>
T quotient(T a, T b) {
  require(b != 0, "integer division by zero");
  // The least integer divided by -1 would trap.
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 - a : a / b;
}

struct Div {
  static auto floats(auto /*d*/, auto a, auto b) { return hn::Div(a, b); }
  static auto each(auto a, auto b) { return quotient(a, b); }
  // In float64, no quotient of two int32 rounds up to a whole number.
  template <class D>
  static auto words(D d, auto a, auto b) {
    require(hn::AllFalse(d, hn::Eq(b, hn::Zero(d))), "integer division by zero");
    const hn::Half<D> half;
    const hn::Rebind<double, hn::Half<D>> wide;
    const auto divide = [&](auto x, auto y) HWY_ATTR {
      return hn::DemoteTo(half, hn::Div(hn::PromoteTo(wide, x), hn::PromoteTo(wide, y)));
    };
    const auto both = hn::Combine(d, divide(hn::UpperHalf(half, a), hn::UpperHalf(half, b)),
                                  divide(hn::LowerHalf(half, a), hn::LowerHalf(half, b)));
    return hn::IfThenElse(hn::Eq(b, hn::Set(d, -1)), hn::Neg(a), both);
  }
};

// The remainder with the sign of the dividend.
struct TruncatedMod {
  // The C library's fmod is slow. While the quotient is modest, a fused product leaves it exactly.
  template <class D>
  static auto floats(D d, auto a, auto b) {
    const auto divisor = hn::Abs(b);
    const auto times = hn::Floor(hn::Div(hn::Abs(a), divisor));
    const auto modest = hn::Lt(times, splat(d, kIsFloat32<D> ? 0x1p23 : 0x1p52));
    if (!HWY_NATIVE_FMA || !hn::AllTrue(d, hn::And(modest, hn::IsFinite(b)))) {
      return per_lane(d, a, b, std::fmod);
    }
    // The division may have rounded up to a whole number.
    const auto rest = hn::NegMulAdd(times, divisor, hn::Abs(a));
    return hn::CopySign(hn::Add(rest, hn::IfThenElseZero(hn::Lt(rest, hn::Zero(d)), divisor)), a);
  }
  static auto each(auto a, auto b) { return a - quotient(a, b) * b; }
  static auto words(auto d, auto a, auto b) { return hn::Sub(a, hn::Mul(Div::words(d, a, b), b)); }
};

// The remainder with the sign of the divisor.
struct FlooredMod {
  static auto floats(auto d, auto a, auto b) {
    const auto rest = TruncatedMod::floats(d, a, b);
    const auto opposed = hn::Lt(hn::Mul(rest, hn::CopySign(splat(d, 1), b)), hn::Zero(d));
    return hn::CopySign(hn::IfThenElse(opposed, hn::Add(rest, b), rest), b);
  }
  static auto each(auto a, auto b) {
    const auto rest = TruncatedMod::each(a, b);
    return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
  }
};

Term emit_mod(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  const bool truncated = node.attributes.integer("fmod") != 0;
  return emitter.apply(truncated ? lanes_of<TruncatedMod, 2> : lanes_of<FlooredMod, 2>, inputs);
}

struct Pow {
  static auto floats(auto d, auto base, auto power) { return per_lane(d, base, power, std::pow); }
  template <class T>
  static T each(T base, T power) {
    // The reciprocal of a power truncates to zero, unless the base is 1 or -1.
    const bool is_inverse = static_cast<int64_t>(power) < 0;
    if (is_inverse && base != 1 && base != static_cast<T>(-1)) return quotient<T>(1, base);
    T result = 1;
    for (auto bits = static_cast<uint64_t>(power); bits != 0; bits >>= 1, base *= base) {
      if ((bits & 1) != 0) result *= base;
    }
    return result;
  }
};
struct Cube {
  static auto floats(auto /*d*/, auto x) { return hn::Mul(hn::Mul(x, x), x); }
};
struct Root {
  static auto floats(auto /*d*/, auto x) { return hn::Sqrt(x); }
};

Term emit_pow(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  const Term& base = inputs[0];
  const Term& power = inputs[1];
  const double known = power.scalar != nullptr ? to_real(*power.scalar) : 0;
  if (known == 2) return emitter.apply(lanes_of<Mul, 2>, {base, base});
  if (known == 3 && is_float(base.dtype)) return emitter.apply(lanes_of<Cube, 1>, {base});
  if (known == 0.5 && is_float(base.dtype)) return emitter.apply(lanes_of<Root, 1>, {base});
  const bool mixed = is_float(base.dtype) != is_float(power.dtype) || power.dtype == DType::float64;
  const Term wide = mixed ? emitter.cast(base, DType::float64) : base;
  return emitter.apply(lanes_of<Pow, 2>, {wide, power}, {}, base.dtype);
}

// Either operand's NaN wins, as in NumPy.
struct Min : WithBytes {
  static auto floats(auto /*d*/, auto a, auto b) {
    return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
  }
  static auto integers(auto /*d*/, auto a, auto b) { return hn::Min(a, b); }
};
struct Max : WithBytes {
  static auto floats(auto /*d*/, auto a, auto b) {
    return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
  }
  static auto integers(auto /*d*/, auto a, auto b) { return hn::Max(a, b); }
};

struct Clip : WithBytes {
  static auto numbers(auto /*d*/, auto x, auto low, auto high) {
    return at_most(at_least(x, low), high);
  }
};

Term emit_clip(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  const Term& x = inputs[0];
  if (node.version < 11) {
    const float low = node.attributes.real_or("min", -HUGE_VALF);
    return emitter.apply(lanes_of<Clip, 3>, {x}, {low, node.attributes.real_or("max", HUGE_VALF)});
  }
  const bool has_low = inputs.size() > 1 && !inputs[1].is_absent();
  const bool has_high = inputs.size() > 2 && !inputs[2].is_absent();
  if (has_low && has_high) return emitter.apply(lanes_of<Clip, 3>, inputs);
  if (has_low) return emitter.apply(lanes_of<Max, 2>, {x, inputs[1]});
  return has_high ? emitter.apply(lanes_of<Min, 2>, {x, inputs[2]}) : x;
}

Shape align_bound(const Node& /*node*/, const Shape& /*x*/, const Shape& bound) {
  require(bound.elements() == 1, "min and max must be scalars, but one has shape {}", bound);
  return {};
}

template <class Op>
Term emit_fold(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  Term result = inputs[0];
  for (const Term& input : inputs.subspan(1))
    result = emitter.apply(lanes_of<Op, 2>, {result, input});
  return result;
}

Term emit_mean(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  const Term sum = emit_fold<Add>(emitter, node, inputs);
  return emitter.apply(lanes_of<Div, 2>, {sum}, {static_cast<float>(inputs.size())});
}

template <auto kEmit>
constexpr Implementation variadic = elementwise<kEmit, nullptr, fold_in_groups>;

constexpr OpRow kRows[] = {
    {"Add", {1, 6, 7, 13, 14}, binary<Add>},
    {"Sub", {1, 6, 7, 13, 14}, binary<Sub>},
    {"Mul", {1, 6, 7, 13, 14}, binary<Mul>},
    {"Div", {1, 6, 7, 13, 14}, binary<Div>},
    {"Mod", {10, 13, 28}, elementwise<emit_mod>.as(Role::other)},
    {"Pow", {1, 7, 12, 13, 15}, elementwise<emit_pow, align_legacy>},
    {"Clip",
     {1, 6, 11, 12, 13},
     elementwise<emit_clip, align_bound>,
     {like_input, always<AxisRule{AxisRule::Kind::elementwise}>, Role::exact, true}},
    {"Min", {1, 6, 8, 12, 13}, variadic<emit_fold<Min>>.as(Role::exact)},
    {"Max", {1, 6, 8, 12, 13}, variadic<emit_fold<Max>>.as(Role::exact)},
    {"Sum", {1, 6, 8, 13}, variadic<emit_fold<Add>>},
    {"Mean", {1, 6, 8, 13}, variadic<emit_mean>, Purity::pure, "Sum Div"},
};

}  // namespace

std::span<const OpRow> arithmetic_ops() { return selected<kRows>(); }

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ONNXRUN_EXPORT_ROWS(arithmetic_ops)
#endif
