#include "ops/kernels/program/conversion.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/program/conversion.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

constexpr auto kAllLanes = ~size_t{0};

// Leaves each element to convert(). The options are the two types and the rounding.
void convert_slowly(const Instruction& instruction, std::byte* const* at, size_t count) {
  const auto [from, to, saturate, mode] = instruction.options;
  const Rounding rounding{saturate != 0, static_cast<Rounding::Mode>(mode)};
  const size_t length = instruction.mask(0) == kAllLanes ? count : 1;
  for (size_t i = 0; i < count; i += length) {
    convert(DType{from}, at[instruction.inputs[0]], DType{to},
            at[instruction.output] + i * size_of(DType{to}), length, rounding);
  }
}

template <class From, class To, class Step>
void convert_lanes(const Instruction& instruction, std::byte* const* at, size_t count) {
  using Wide = std::conditional_t<(sizeof(From) > sizeof(To)), From, To>;
  const hn::Rebind<From, hn::ScalableTag<Wide>> from;
  const hn::Rebind<To, hn::ScalableTag<Wide>> to;
  constexpr size_t kLanes = hn::MaxLanes(to);
  const auto* source = reinterpret_cast<const From*>(at[instruction.inputs[0]]);
  auto* target = reinterpret_cast<To*>(at[instruction.output]);
  const size_t mask = instruction.mask(0);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(Step::apply(to, hn::LoadU(from, source + (i & mask))), to, target + i);
  }
  if (i == count) return;
  store_n(Step::apply(to, load_n(from, source + (i & mask), count - i)), to, target + i, count - i);
}

struct Promote {
  static auto apply(auto d, auto x) { return hn::PromoteTo(d, x); }
};
struct Truncate {
  static auto apply(auto d, auto x) { return hn::TruncateTo(d, x); }
};
struct Convert {
  static auto apply(auto d, auto x) { return hn::ConvertTo(d, x); }
};
struct ConvertAndPromote {
  template <class D>
  static auto apply(D d, auto x) {
    return hn::PromoteTo(d, hn::ConvertTo(hn::Rebind<int32_t, D>(), x));
  }
};
struct Demote {
  static auto apply(auto d, auto x) { return hn::DemoteTo(d, x); }
};

// The lanes hold bits; `kIgnored` is the sign of a float, as -0 is false too.
template <uint64_t kIgnored>
struct IsNonZero {
  template <class V>
  static auto apply(auto d, V bits) {
    const hn::DFromV<V> wide;
    const V rest = hn::AndNot(hn::Set(wide, static_cast<hn::TFromV<V>>(kIgnored)), bits);
    return hn::TruncateTo(d, hn::IfThenZeroElse(hn::Eq(rest, hn::Zero(wide)), hn::Set(wide, 1)));
  }
};

struct FromBfloat16 {
  static auto apply(auto d, auto bits) { return hn::ShiftLeft<16>(hn::PromoteTo(d, bits)); }
};

struct ToBfloat16 {
  template <class V>
  static auto apply(auto d, V bits) {
    const hn::DFromV<V> wide;
    const V odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    const V rounded = hn::Add(hn::Add(bits, hn::Set(wide, 0x7FFF)), odd);
    const V nan = hn::Or(hn::And(bits, hn::Set(wide, 0x80000000)), hn::Set(wide, 0x7FC00000));
    const auto is_nan = hn::RebindMask(wide, hn::IsNaN(hn::BitCast(Floats(), bits)));
    return hn::TruncateTo(d, hn::ShiftRight<16>(hn::IfThenElse(is_nan, nan, rounded)));
  }
};

// Rounding to odd on the way keeps the second rounding from seeing a false tie.
struct DoubleToFloat16 {
  template <class D, class V>
  static auto apply(D d, V bits) {
    const V dropped = hn::Set(hn::DFromV<V>(), (uint64_t{1} << 29) - 1);
    const V odd = hn::AndNot(dropped, hn::Or(bits, hn::Add(hn::And(bits, dropped), dropped)));
    const auto exact = hn::BitCast(hn::Rebind<double, D>(), odd);
    return hn::DemoteTo(d, hn::DemoteTo(hn::Rebind<float, D>(), exact));
  }
};

// A float beyond int32 must wrap as convert() has it, so a stretch that holds one goes there.
template <class From, class To, class Step>
void truncate_floats(const Instruction& instruction, std::byte* const* at, size_t count) {
  const hn::ScalableTag<From> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const auto* source = reinterpret_cast<const From*>(at[instruction.inputs[0]]);
  for (size_t i = 0; i < count; i += kLanes) {
    const auto x = load_n(d, source + (i & instruction.mask(0)), HWY_MIN(kLanes, count - i));
    if (!hn::AllTrue(d, hn::Lt(hn::Abs(x), hn::Set(d, From{0x1p31})))) {
      return convert_slowly(instruction, at, count);
    }
  }
  convert_lanes<From, To, Step>(instruction, at, count);
}

template <class From, class To>
void convert_each(const Instruction& instruction, std::byte* const* at, size_t count) {
  const auto* source = reinterpret_cast<const From*>(at[instruction.inputs[0]]);
  auto* target = reinterpret_cast<To*>(at[instruction.output]);
  const size_t mask = instruction.mask(0);
  for (size_t i = 0; i < count; ++i) target[i] = static_cast<To>(source[i & mask]);
}

constexpr int pair(DType from, DType to) {
  return static_cast<int>(from) * kDTypeCount + static_cast<int>(to);
}

Lanes direct_lanes(DType from, DType to) {
  using enum DType;
  if (is_integer(from) && is_integer(to) && size_of(from) > size_of(to) && bits_of(to) >= 8) {
    if (size_of(from) == 8 && size_of(to) == 4) return convert_lanes<uint64_t, uint32_t, Truncate>;
    if (size_of(from) == 4 && size_of(to) == 2) return convert_lanes<uint32_t, uint16_t, Truncate>;
    if (size_of(from) == 4) return convert_lanes<uint32_t, uint8_t, Truncate>;
    return nullptr;
  }
  switch (pair(from, to)) {
    case pair(float16, float32):
      return kHasFloat16 ? convert_lanes<hwy::float16_t, float, Promote> : convert_slowly;
    case pair(float32, float16):
      return kHasFloat16 ? convert_lanes<float, hwy::float16_t, Demote> : convert_slowly;
    case pair(bfloat16, float32): return convert_lanes<uint16_t, uint32_t, FromBfloat16>;
    case pair(float32, bfloat16): return convert_lanes<uint32_t, uint16_t, ToBfloat16>;
    case pair(float32, float64): return convert_lanes<float, double, Promote>;
    case pair(float64, float32): return convert_lanes<double, float, Demote>;
    case pair(float32, int32): return truncate_floats<float, int32_t, Convert>;
    case pair(float32, int64): return truncate_floats<float, int64_t, ConvertAndPromote>;
    case pair(float64, int32): return truncate_floats<double, int32_t, Demote>;
    case pair(float64, int64): return truncate_floats<double, int64_t, Convert>;
    case pair(float64, float16):
      return kHasFloat16 ? convert_lanes<uint64_t, hwy::float16_t, DoubleToFloat16>
                         : convert_slowly;
    case pair(int32, float32): return convert_lanes<int32_t, float, Convert>;
    case pair(int32, float64): return convert_lanes<int32_t, double, Promote>;
    case pair(int64, float32): return convert_each<int64_t, float>;
    case pair(int64, float64): return convert_lanes<int64_t, double, Convert>;
    case pair(boolean, int32):
    case pair(uint8, int32): return convert_lanes<uint8_t, int32_t, Promote>;
    case pair(int8, int32): return convert_lanes<int8_t, int32_t, Promote>;
    case pair(uint16, int32): return convert_lanes<uint16_t, int32_t, Promote>;
    case pair(int16, int32): return convert_lanes<int16_t, int32_t, Promote>;
    case pair(int32, int64): return convert_lanes<int32_t, int64_t, Promote>;
    case pair(uint32, int64): return convert_lanes<uint32_t, uint64_t, Promote>;
    case pair(float32, boolean): return convert_lanes<uint32_t, uint8_t, IsNonZero<1U << 31>>;
    case pair(float64, boolean): return convert_lanes<uint64_t, uint8_t, IsNonZero<1ULL << 63>>;
    case pair(int32, boolean): return convert_lanes<uint32_t, uint8_t, IsNonZero<0>>;
    case pair(uint64, boolean):
    case pair(int64, boolean): return convert_lanes<uint64_t, uint8_t, IsNonZero<0>>;
    default: return nullptr;
  }
}

// The next type on the way, chosen so that nothing is rounded twice.
DType next_stop(DType from, DType to) {
  if (direct_lanes(from, to) != nullptr) return to;
  if (is_float(from) && size_of(from) == 2) return DType::float32;
  if (!is_float(from) && size_of(from) < 4 && bits_of(from) >= 8) return DType::int32;
  // An integer that float32 rounds is beyond float16 either way.
  if (is_integer(from) && to == DType::float16) return DType::float32;
  const bool narrow_integer = is_integer(to) && size_of(to) < 4;
  return narrow_integer && direct_lanes(from, DType::int32) != nullptr ? DType::int32 : to;
}

}  // namespace

std::array<Conversion, 3> plan(DType from, DType to, Rounding rounding) {
  std::array<Conversion, 3> steps;
  for (size_t step = 0; from != to; from = steps[step++].to) {
    const DType next = step + 1 < steps.size() ? next_stop(from, to) : to;
    const Lanes lanes = direct_lanes(from, next);
    steps[step] = {
        lanes != nullptr ? lanes : convert_slowly,
        next,
        {static_cast<uint8_t>(from), static_cast<uint8_t>(next),
         static_cast<uint8_t>(rounding.saturate), static_cast<uint8_t>(rounding.e8m0_mode)}};
  }
  return steps;
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

std::array<Conversion, 3> plan_conversion(DType from, DType to, Rounding rounding) {
  return ONNXRUN_DISPATCH(plan)(from, to, rounding);
}

void cast_elements(DType from, const void* source, DType to, void* target, size_t count,
                   Rounding rounding) {
  constexpr size_t kTile = 512;
  if (from == to) return copy_elements(from, source, target, count);
  const std::array<Conversion, 3> steps = plan_conversion(from, to, rounding);
  alignas(kAlignment) std::byte between[2][kTile * sizeof(double)];
  for (size_t first = 0; first < count; first += kTile) {
    std::byte* at[] = {static_cast<std::byte*>(const_cast<void*>(source)) + first * size_of(from),
                       between[0], between[1],
                       static_cast<std::byte*>(target) + first * size_of(to)};
    for (uint16_t i = 0; i < steps.size() && steps[i].lanes != nullptr; ++i) {
      const uint16_t output = steps[i].to == to ? steps.size() : i + 1;
      steps[i].lanes({nullptr, output, {i}, {-1}, steps[i].options}, at,
                     std::min(kTile, count - first));
    }
  }
}

}  // namespace onnxrun
#endif
