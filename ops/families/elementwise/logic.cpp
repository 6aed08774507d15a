// Comparisons, selection, and operators on booleans and bits.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/families/elementwise/logic.cpp"
#include <hwy/foreach_target.h>

#include "ops/families/elementwise/define-inl.hpp"
#include "ops/families/elementwise/special.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <class Op>
constexpr auto emit_comparison = emit_plain<Op, 2, DType::boolean>;

struct Equal : WithBytes {
  static auto numbers(auto /*d*/, auto a, auto b) { return hn::Eq(a, b); }
};

struct Less : WithBytes {
  static auto numbers(auto /*d*/, auto a, auto b) { return hn::Lt(a, b); }
};

struct LessOrEqual : WithBytes {
  static auto floats(auto /*d*/, auto a, auto b) { return hn::Le(a, b); }
  static auto integers(auto /*d*/, auto a, auto b) { return hn::Not(hn::Lt(b, a)); }
};

template <class Op>
Term emit_mirrored(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  return emitter.apply(lanes_of<Op, 2>, {inputs[1], inputs[0]}, {}, DType::boolean);
}

// These two test the bits of floats of any width.
struct MaskedExceeds {
  static auto wrapping(auto /*d*/, auto x, auto mask, auto bits) {
    return hn::Gt(hn::And(x, mask), bits);
  }
};

struct MaskedEquals {
  static auto wrapping(auto /*d*/, auto x, auto mask, auto bits) {
    return hn::Eq(hn::And(x, mask), bits);
  }
};

DType bits_type(size_t width) {
  return width == 1   ? DType::boolean
         : width == 2 ? DType::int16
         : width == 4 ? DType::int32
                      : DType::int64;
}

enum class Mask : uint8_t { none, magnitude, all };

template <class Test>
Term test_bits(Emitter& emitter, Term x, Mask mask, double against) {
  // The formats of 8 bits spell NaN and infinity in their own ways.
  if (size_of(x.dtype) == 1) x = emitter.cast(x, DType::float32);
  const DType bits = bits_type(size_of(x.dtype));
  const double largest = std::ldexp(1.0, bits_of(bits) - 1) - 1;
  const double kept = mask == Mask::magnitude ? largest : mask == Mask::all ? -1 : 0;
  return emitter.apply(lanes_of<Test, 3>,
                       {{x.operand, bits},
                        emitter.constant(kept, bits),
                        {emitter.constant(against, x.dtype).operand, bits}},
                       {}, DType::boolean);
}

Term emit_is_nan(Emitter& emitter, const Node& /*node*/, std::span<const Term> x) {
  return test_bits<MaskedExceeds>(emitter, x[0], Mask::magnitude, HUGE_VAL);
}

Term emit_is_inf(Emitter& emitter, const Node& node, std::span<const Term> x) {
  const bool negative = node.attributes.integer("detect_negative") != 0;
  const bool positive = node.attributes.integer("detect_positive") != 0;
  const Mask mask = negative != positive ? Mask::all : positive ? Mask::magnitude : Mask::none;
  return test_bits<MaskedEquals>(emitter, x[0], mask, positive ? HUGE_VAL : -HUGE_VAL);
}

struct Select {
  static auto wrapping(auto d, auto condition, auto a, auto b) {
    return hn::IfThenElse(hn::Eq(condition, hn::Zero(d)), b, a);
  }
};

Term emit_where(Emitter& emitter, const Node& /*node*/, std::span<const Term> inputs) {
  const DType bits = bits_type(size_of(inputs[1].dtype));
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
    {"Equal", {1, 7, 11, 13, 19}, elementwise<emit_comparison<Equal>, align_legacy, equal_strings>},
    {"Less", {1, 7, 9, 13}, elementwise<emit_comparison<Less>, align_legacy>},
    {"Greater", {1, 7, 9, 13}, elementwise<emit_mirrored<Less>, align_legacy>},
    {"LessOrEqual", {12, 16}, elementwise<emit_comparison<LessOrEqual>>},
    {"GreaterOrEqual", {12, 16}, elementwise<emit_mirrored<LessOrEqual>>},
    {"IsNaN", {9, 13, 20}, elementwise<emit_is_nan>},
    {"IsInf", {10, 20}, elementwise<emit_is_inf>},
    {"Where", {9, 16}, elementwise<emit_where, nullptr, select_wide_elements>.as(Role::exact)},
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
