// The activation functions of neural networks.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/elementwise/activation.cpp"
#include <hwy/foreach_target.h>

#include "ops/families/elementwise/define-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

auto is_negative(auto d, auto x) { return hn::Lt(x, hn::Zero(d)); }
auto clamp_to_unit(auto d, auto x) { return at_most(at_least(x, hn::Zero(d)), splat(d, 1)); }
auto expm1_below_zero(auto d, auto x) { return bounded_expm1(d, at_most(x, hn::Zero(d))); }

struct Relu {
  static auto numbers(auto d, auto x) { return at_least(x, hn::Zero(d)); }
};

struct LeakyRelu {
  static constexpr std::array kAttributes{"alpha"};
  static auto numbers(auto d, auto x, auto slope) {
    return hn::IfThenElse(is_negative(d, x), hn::Mul(x, slope), x);
  }
};

Term emit_prelu(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  return emitter.apply(lanes_of<LeakyRelu, 2>, inputs);
}

AxisRule slope_axes(const Node& node, const Graph& /*graph*/) {
  if (node.version < 7) return {};
  return {.kind = AxisRule::Kind::elementwise, .all_inputs = true};
}

Shape align_slope(const Node& node, const Shape& x, const Shape& slope) {
  if (slope.elements() == 1) return {};
  // Before opset 7 there was no broadcasting, and a vector held a slope for each channel.
  Shape aligned = slope;
  while (node.version < 7 && slope.size() == 1 && aligned.size() + 1 < x.size())
    aligned.push_back(1);
  require(broadcasts_to(aligned, x), "cannot broadcast the slope's shape {} to {}", slope, x);
  return aligned;
}

struct ThresholdedRelu {
  static constexpr std::array kAttributes{"alpha"};
  static auto floats(auto /*d*/, auto x, auto alpha) {
    return hn::IfThenElseZero(hn::Gt(x, alpha), x);
  }
};

struct Shrink {
  static constexpr std::array kAttributes{"bias", "lambd"};
  static auto floats(auto /*d*/, auto x, auto bias, auto limit) {
    const auto above = hn::IfThenElseZero(hn::Gt(x, limit), hn::Sub(x, bias));
    return hn::IfThenElse(hn::Lt(x, hn::Neg(limit)), hn::Add(x, bias), above);
  }
};

struct Elu {
  static constexpr std::array kAttributes{"alpha"};
  static auto floats(auto d, auto x, auto alpha) {
    return hn::IfThenElse(is_negative(d, x), hn::Mul(alpha, expm1_below_zero(d, x)), x);
  }
};

struct Selu {
  static constexpr std::array kAttributes{"alpha", "gamma"};
  static auto floats(auto d, auto x, auto alpha, auto gamma) {
    return hn::Mul(gamma, Elu::floats(d, x, alpha));
  }
};

struct Celu {
  static constexpr std::array kAttributes{"alpha"};
  static auto floats(auto d, auto x, auto alpha) {
    const auto below = expm1(d, hn::Div(at_most(x, hn::Zero(d)), alpha));
    return hn::IfThenElse(is_negative(d, x), hn::Mul(alpha, below), x);
  }
};

struct Sigmoid {
  static auto floats(auto d, auto x) { return sigmoid(d, x); }
};

struct HardSigmoid {
  static constexpr std::array kAttributes{"alpha", "beta"};
  static auto floats(auto d, auto x, auto alpha, auto beta) {
    return clamp_to_unit(d, hn::Add(hn::Mul(x, alpha), beta));
  }
};

struct HardSwish {
  static auto floats(auto d, auto x) {
    return hn::Mul(x, HardSigmoid::floats(d, x, splat(d, 1.0 / 6), splat(d, 0.5)));
  }
};

struct Swish {
  static constexpr std::array kAttributes{"alpha"};
  static auto floats(auto d, auto x, auto alpha) { return swish(d, x, alpha); }
};

struct Softsign {
  static auto floats(auto d, auto x) { return hn::Div(x, hn::Add(hn::Abs(x), splat(d, 1))); }
};

struct Softplus {
  static auto floats(auto d, auto x) {
    return hn::Add(at_least(x, hn::Zero(d)), hn::Log1p(d, exp_of_negative(d, hn::Neg(hn::Abs(x)))));
  }
};

// With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e (e + 2). It is 1 long before x = 40.
struct Mish {
  static auto floats(auto d, auto x) {
    const auto e = exp(d, at_most(x, splat(d, 40)));
    const auto n = hn::Mul(e, hn::Add(e, splat(d, 2)));
    return hn::Mul(x, hn::Div(n, hn::Add(n, splat(d, 2))));
  }
};

struct Gelu {
  static auto floats(auto d, auto x) { return gelu(d, x); }
};
struct GeluTanh {
  static auto floats(auto d, auto x) { return gelu_tanh(d, x); }
};

Term emit_gelu(Emitter& emitter, const Node& node, std::span<const Term> x) {
  const bool exact = node.attributes.choice("approximate", {"none", "tanh"}) == 0;
  return emitter.apply(exact ? lanes_of<Gelu, 1> : lanes_of<GeluTanh, 1>, x);
}

struct Gate {
  static auto floats(auto /*d*/, auto gate, auto value) { return hn::Mul(gate, value); }
};

// The product is rounded once, so a narrow gate is computed in float32.
template <auto kActivation>
Term emit_gated(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  const DType dtype = inputs[0].dtype;
  const Term gate = emitter.cast(inputs[0], size_of(dtype) < 4 ? DType::float32 : dtype);
  return emitter.apply(lanes_of<Gate, 2>, {kActivation(emitter, node, {&gate, 1}), inputs[1]}, {},
                       dtype);
}

Shape align_same(const Node& /*node*/, const Shape& gate, const Shape& value) {
  require(gate == value, "the shapes {} and {} must be the same", gate, value);
  return value;
}

constexpr OpRow kRows[] = {
    {"Relu", {1, 6, 13, 14}, unary<Relu>.as(Role::exact)},
    {"LeakyRelu", {1, 6, 16}, unary<LeakyRelu>},
    {"PRelu",
     {1, 6, 7, 9, 16},
     elementwise<emit_prelu, align_slope>,
     {shaped<elementwise_shape>, slope_axes, Role::computes}},
    {"ThresholdedRelu", {1, 10, 22}, unary<ThresholdedRelu>.as(Role::other)},
    {"Shrink", {9}, unary<Shrink>.as(Role::other)},
    {"Elu", {1, 6, 22}, unary<Elu>},
    {"Selu", {1, 6, 22}, unary<Selu>},
    {"Celu", {12, 28}, unary<Celu>},
    {"Sigmoid", {1, 6, 13}, unary<Sigmoid>},
    {"HardSigmoid", {1, 6, 22}, unary<HardSigmoid>},
    {"HardSwish", {14, 22}, unary<HardSwish>},
    {"Swish", {24}, unary<Swish>},
    {"Softsign", {1, 22}, unary<Softsign>},
    {"Softplus", {1, 22}, unary<Softplus>},
    {"Mish", {18, 22}, unary<Mish>},
    {"Gelu", {20}, elementwise<emit_gelu>},
    {"GeGLU", {29}, elementwise<emit_gated<emit_gelu>, align_same>},
    {"SwiGLU", {28}, elementwise<emit_gated<emit_plain<Swish, 1>>, align_same>},
};

}  // namespace

std::span<const OpRow> activation_ops() { return selected<kRows>(); }

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ONNXRUN_EXPORT_ROWS(activation_ops)
#endif
