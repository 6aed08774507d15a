// Operators of one number: signs, rounding, roots, and the elementary functions.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/elementwise/unary.cpp"
#include <hwy/foreach_target.h>

#include "ops/families/elementwise/define-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Flipping the sign bit negates every IEEE format, zeros and NaNs included.
struct Neg {
  static auto bits(auto x, auto sign) { return hn::Xor(x, sign); }
  static auto wrapping(auto /*d*/, auto x) { return hn::Neg(x); }
};

struct Abs {
  static auto bits(auto x, auto sign) { return hn::AndNot(sign, x); }
  static auto wrapping(auto /*d*/, auto x) { return hn::Abs(x); }
};

Term emit_abs(Emitter& emitter, const Node& node, std::span<const Term> x) {
  return is_unsigned_integer(x[0].dtype) ? x[0] : emit_plain<Abs, 1>(emitter, node, x);
}

struct BitwiseNot {
  static auto wrapping(auto /*d*/, auto x) { return hn::Not(x); }
};

struct Sign : WithBytes {
  static auto numbers(auto d, auto x) {
    const auto one = splat(d, 1);
    const auto positive = hn::IfThenElse(hn::Gt(x, hn::Zero(d)), one, x);
    return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Sub(hn::Zero(d), one), positive);
  }
};

// Some targets round through integers, which lose the sign of a zero.
struct Ceil {
  static auto floats(auto /*d*/, auto x) { return hn::CopySign(hn::Ceil(x), x); }
};
struct Floor {
  static auto floats(auto /*d*/, auto x) { return hn::CopySign(hn::Floor(x), x); }
};
struct Round {
  static auto floats(auto /*d*/, auto x) { return hn::CopySign(hn::Round(x), x); }
};

struct Reciprocal {
  static auto floats(auto d, auto x) { return hn::Div(splat(d, 1), x); }
};
struct Sqrt {
  static auto floats(auto /*d*/, auto x) { return hn::Sqrt(x); }
};
struct Exp {
  static auto floats(auto d, auto x) { return exp(d, x); }
};
struct Expm1 {
  static auto floats(auto d, auto x) { return expm1(d, x); }
};
struct Log {
  static auto floats(auto d, auto x) { return log(d, x); }
};
struct Log1p {
  static auto floats(auto d, auto x) { return log1p(d, x); }
};
struct Erf {
  static auto floats(auto d, auto x) { return erf(d, x); }
};

constexpr OpRow kRows[] = {
    {"Neg", {1, 6, 13}, unary<Neg>.as(Role::exact)},
    {"Abs", {1, 6, 13}, elementwise<emit_abs>.as(Role::exact)},
    {"BitwiseNot", {18}, unary<BitwiseNot>},
    {"Sign", {9, 13}, unary<Sign>.as(Role::other)},
    {"Ceil", {1, 6, 13}, unary<Ceil>.as(Role::other)},
    {"Floor", {1, 6, 13}, unary<Floor>.as(Role::other)},
    {"Round", {11, 22}, unary<Round>.as(Role::other)},
    {"Reciprocal", {1, 6, 13}, unary<Reciprocal>},
    {"Sqrt", {1, 6, 13}, unary<Sqrt>},
    {"Exp", {1, 6, 13}, unary<Exp>},
    {"Expm1", {29}, unary<Expm1>},
    {"Log", {1, 6, 13}, unary<Log>},
    {"Log1p", {29}, unary<Log1p>},
    {"Erf", {9, 13}, unary<Erf>},
};

}  // namespace

std::span<const OpRow> unary_ops() { return selected<kRows>(); }

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ONNXRUN_EXPORT_ROWS(unary_ops)
#endif
