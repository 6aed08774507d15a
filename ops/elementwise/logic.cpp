// Comparisons, selection, and operators on booleans and bits.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/logic.cpp"
#include <hwy/foreach_target.h>

#include "ops/elementwise/define-inl.hpp"
#include "ops/elementwise/special.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// A predicate sets all the bits of a lane, which then converts to true.
template <class Op, size_t kInputs>
constexpr auto emit_predicate = emit_plain<Op, kInputs, DType::boolean>;

struct Equal {
  static auto numbers(auto d, auto a, auto b) { return hn::VecFromMask(d, hn::Eq(a, b)); }
};
struct Less {
  static auto numbers(auto d, auto a, auto b) { return hn::VecFromMask(d, hn::Lt(a, b)); }
};
struct LessOrEqual {
  static auto floats(auto d, auto a, auto b) { return hn::VecFromMask(d, hn::Le(a, b)); }
  static auto integers(auto d, auto a, auto b) { return hn::Not(Less::numbers(d, b, a)); }
};

template <class Op>
Term emit_mirrored(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  return emitter.apply(lanes_of<Op, 2>, {inputs[1], inputs[0]}, {}, DType::boolean);
}

struct IsNaN {
  static auto floats(auto d, auto x) { return hn::VecFromMask(d, hn::IsNaN(x)); }
};
struct IsEither {
  static auto floats(auto d, auto x, auto a, auto b) {
    return hn::VecFromMask(d, hn::Or(hn::Eq(x, a), hn::Eq(x, b)));
  }
};

Term emit_is_inf(Emitter& emitter, const Node& node, std::span<const Term> x) {
  // Nothing equals NaN.
  const float negative = node.attributes.integer("detect_negative") != 0 ? -HUGE_VALF : NAN;
  const float positive = node.attributes.integer("detect_positive") != 0 ? HUGE_VALF : NAN;
  return emitter.apply(lanes_of<IsEither, 3>, {x[0]}, {negative, positive}, DType::boolean);
}

struct Select {
  static auto wrapping(auto d, auto condition, auto a, auto b) {
    return hn::IfThenElse(hn::Eq(condition, hn::Zero(d)), b, a);
  }
};

Term emit_where(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  const size_t width = size_of(inputs[1].dtype);
  const DType bits = width == 1   ? DType::boolean
                     : width == 2 ? DType::int16
                     : width == 4 ? DType::int32
                                  : DType::int64;
  const Term chosen = emitter.apply(
      lanes_of<Select, 3>,
      {emitter.cast(inputs[0], bits), {inputs[1].operand, bits}, {inputs[2].operand, bits}});
  return {chosen.operand, inputs[1].dtype};
}

struct Not {
  static auto wrapping(auto d, auto x) { return hn::Xor(x, splat(d, 1)); }
};
struct And {
  static auto wrapping(auto /*d*/, auto a, auto b) { return hn::And(a, b); }
};
struct Or {
  static auto wrapping(auto /*d*/, auto a, auto b) { return hn::Or(a, b); }
};
struct Xor {
  static auto wrapping(auto /*d*/, auto a, auto b) { return hn::Xor(a, b); }
};

// A negative or oversized count shifts every bit out. Narrow types are wider here, and wrap after.
auto is_in_range(auto d, auto count) {
  const hn::RebindToUnsigned<decltype(d)> plain;
  constexpr size_t kBits = 8 * sizeof(hn::TFromD<decltype(d)>);
  return hn::RebindMask(d, hn::Lt(hn::BitCast(plain, count), splat(plain, kBits)));
}

struct ShiftLeft {
  static auto integers(auto d, auto x, auto count) {
    const auto valid = is_in_range(d, count);
    return hn::IfThenElseZero(valid, hn::Shl(x, hn::IfThenElseZero(valid, count)));
  }
};
struct ShiftRight {
  static auto integers(auto d, auto x, auto count) {
    const auto valid = is_in_range(d, count);
    const auto sign = hn::VecFromMask(d, hn::Lt(x, hn::Zero(d)));
    return hn::IfThenElse(valid, hn::Shr(x, hn::IfThenElseZero(valid, count)), sign);
  }
};

Term emit_shift(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  const bool left = node.attributes.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return emitter.apply(left ? lanes_of<ShiftLeft, 2> : lanes_of<ShiftRight, 2>, inputs);
}

constexpr OpRow kRows[] = {
    {"Equal",
     {1, 7, 11, 13, 19},
     elementwise<emit_predicate<Equal, 2>, align_legacy, equal_strings>},
    {"Less", {1, 7, 9, 13}, elementwise<emit_predicate<Less, 2>, align_legacy>},
    {"Greater", {1, 7, 9, 13}, elementwise<emit_mirrored<Less>, align_legacy>},
    {"LessOrEqual", {12, 16}, elementwise<emit_predicate<LessOrEqual, 2>>},
    {"GreaterOrEqual", {12, 16}, elementwise<emit_mirrored<LessOrEqual>>},
    {"IsNaN", {9, 13, 20}, elementwise<emit_predicate<IsNaN, 1>>},
    {"IsInf", {10, 20}, elementwise<emit_is_inf>},
    {"Where", {9, 16}, elementwise<emit_where, nullptr, select_wide_elements>},
    {"Not", {1}, unary<Not>},
    {"And", {1, 7}, binary<And>},
    {"Or", {1, 7}, binary<Or>},
    {"Xor", {1, 7}, binary<Xor>},
    {"BitwiseAnd", {18}, binary<And>},
    {"BitwiseOr", {18}, binary<Or>},
    {"BitwiseXor", {18}, binary<Xor>},
    {"BitShift", {11, 28}, elementwise<emit_shift>},
};

}  // namespace

std::span<const OpRow> logic_ops() { return selected<kRows>(); }

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ONNXRUN_EXPORT_ROWS(logic_ops)
#endif
