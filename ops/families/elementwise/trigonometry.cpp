// The circular and hyperbolic functions and their inverses.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/elementwise/trigonometry.cpp"
#include <hwy/foreach_target.h>

#include "ops/families/elementwise/define-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

auto is_within(auto d, auto x, double limit) { return hn::Le(hn::Abs(x), splat(d, limit)); }

// Highway's argument reduction is exact up to here only where it has a fused multiply-add.
constexpr double kLargestAngle = HWY_NATIVE_FMA ? 39000 : 100;

struct Sin {
  static auto floats(auto d, auto x) {
    return where_valid(d, is_within(d, x, kLargestAngle), hn::Sin(d, x), x, std::sin);
  }
};
struct Cos {
  static auto floats(auto d, auto x) {
    return where_valid(d, is_within(d, x, kLargestAngle), hn::Cos(d, x), x, std::cos);
  }
};
struct Tan {
  static auto floats(auto d, auto x) {
    const auto ratio = hn::Div(hn::Sin(d, x), hn::Cos(d, x));
    return where_valid_float32(d, is_within(d, x, kLargestAngle), ratio, x, std::tan);
  }
};

struct Asin {
  static auto floats(auto d, auto x) {
    return where_valid_float32(d, is_within(d, x, 1), hn::Asin(d, x), x, std::asin);
  }
};
struct Acos {
  static auto floats(auto d, auto x) {
    return where_valid_float32(d, is_within(d, x, 1), hn::Acos(d, x), x, std::acos);
  }
};
struct Atan {
  static auto floats(auto d, auto x) {
    return where_valid_float32(d, hn::IsFinite(x), hn::Atan(d, x), x, std::atan);
  }
};

struct Sinh {
  static auto floats(auto d, auto x) {
    const auto t = bounded_expm1(d, hn::Abs(x));
    const auto twice = hn::Add(t, hn::Div(t, hn::Add(t, splat(d, 1))));
    const auto value = hn::CopySign(hn::Mul(twice, splat(d, 0.5)), x);
    return where_valid_float32(d, is_within(d, x, 88), value, x, std::sinh);
  }
};
struct Cosh {
  static auto floats(auto d, auto x) {
    const auto e = normal_exp(d, hn::Abs(x));
    const auto value = hn::MulAdd(e, splat(d, 0.5), hn::Div(splat(d, 0.5), e));
    return where_valid_float32(d, is_within(d, x, 88), value, x, std::cosh);
  }
};
struct Tanh {
  static auto floats(auto d, auto x) { return tanh(d, x); }
};

struct Asinh {
  static auto floats(auto d, auto x) {
    return where_valid_float32(d, is_within(d, x, 1e18), hn::Asinh(d, x), x, std::asinh);
  }
};
struct Acosh {
  static auto floats(auto d, auto x) {
    const auto valid = hn::And(hn::Ge(x, splat(d, 1)), is_within(d, x, 1e18));
    return where_valid_float32(d, valid, hn::Acosh(d, x), x, std::acosh);
  }
};
struct Atanh {
  static auto floats(auto d, auto x) {
    return where_valid_float32(d, hn::Lt(hn::Abs(x), splat(d, 1)), hn::Atanh(d, x), x, std::atanh);
  }
};

// What Atan needs is for ops/fusions/phase.cpp.
constexpr OpRow kRows[] = {
    {"Sin", {7, 22}, unary<Sin>},
    {"Cos", {7, 22}, unary<Cos>},
    {"Tan", {7, 22}, unary<Tan>},
    {"Asin", {7, 22}, unary<Asin>},
    {"Acos", {7, 22}, unary<Acos>},
    {"Atan", {7, 22}, unary<Atan>, Purity::pure, "And Equal GreaterOrEqual"},
    {"Sinh", {9, 22}, unary<Sinh>},
    {"Cosh", {9, 22}, unary<Cosh>},
    {"Tanh", {1, 6, 13}, unary<Tanh>},
    {"Asinh", {9, 22}, unary<Asinh>},
    {"Acosh", {9, 22}, unary<Acosh>},
    {"Atanh", {9, 22}, unary<Atanh>},
};

}  // namespace

std::span<const OpRow> trigonometry_ops() { return selected<kRows>(); }

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ONNXRUN_EXPORT_ROWS(trigonometry_ops)
#endif
