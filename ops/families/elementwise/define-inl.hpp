// Turns a struct of small functions into an elementwise operator. Included once for each
// instruction set. The struct has one or more of these, each with up to three operands:
//
//   floats(d, x...)    on vectors of float and of double
//   integers(d, x...)  on vectors of int32, int64 and uint64
//   numbers(d, x...)   on all five
//   wrapping(d, x...)  on vectors of signed integers of any width, which stand for unsigned too
//   bits(x, sign)      on the bits of floats of any width
//   each(x...)         on one int64 or uint64
//   words(d, x...)     with `each`, on vectors of int32, whose idle lanes hold 1
//
// Any other type is converted to the next wider one and back, but `integers` and `numbers` also get
// int8, uint8 and bool in a struct that derives from WithBytes. A predicate returns a mask. Float
// attributes that the struct lists in kAttributes follow the node's inputs as operands.
#if defined(ONNXRUN_DEFINE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_DEFINE_INL
#undef ONNXRUN_DEFINE_INL
#else
#define ONNXRUN_DEFINE_INL
#endif

#include <hwy/cache_control.h>

#include "ops/common/operator.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

template <class T, size_t>
using Repeated = T;

struct WithBytes {};

/// What is stored for a result: the vector itself, or a boolean for each lane of a mask.
template <class D>
HWY_INLINE hn::Vec<D> stored(D /*d*/, hn::Vec<D> vector) {
  return vector;
}
template <class D>
HWY_INLINE auto stored(D /*d*/, hn::Mask<D> mask) {
  const hn::RebindToUnsigned<D> wide;
  const auto ones = hn::IfThenElseZero(hn::RebindMask(wide, mask), hn::Set(wide, 1));
  if constexpr (sizeof(hn::TFromD<D>) == 1) {
    return ones;
  } else {
    return hn::TruncateTo(hn::Rebind<uint8_t, D>(), ones);
  }
}

// Which of its functions a struct has, for as many operands as there are indices.
template <class Op, size_t... kInputs>
struct Definition {
  using Ints = hn::ScalableTag<int32_t>;
  using IntVector = hn::Vec<Ints>;
  // clang-format off
  static constexpr bool kFloats = requires(Repeated<FloatVector, kInputs>... x) { Op::floats(Floats(), x...); };
  static constexpr bool kNumbers = requires(Repeated<FloatVector, kInputs>... x) { Op::numbers(Floats(), x...); };
  static constexpr bool kIntegers = requires(Repeated<IntVector, kInputs>... x) { Op::integers(Ints(), x...); };
  static constexpr bool kWrapping = requires(Repeated<IntVector, kInputs>... x) { Op::wrapping(Ints(), x...); };
  static constexpr bool kWords = requires(Repeated<IntVector, kInputs>... x) { Op::words(Ints(), x...); };
  static constexpr bool kBits = requires(IntVector x) { Op::bits(x, x); };
  static constexpr bool kEach = requires(Repeated<int64_t, kInputs>... x) { Op::each(x...); };
  // clang-format on

  template <bool kOnBits, class D>
  static HWY_INLINE auto call(D d, Repeated<hn::Vec<D>, kInputs>... x) {
    if constexpr (kOnBits) {
      return Op::bits(x..., hn::SignBit(d));
    } else if constexpr (std::is_floating_point_v<hn::TFromD<D>> && kFloats) {
      return stored(d, Op::floats(d, x...));
    } else if constexpr (std::is_integral_v<hn::TFromD<D>> && kWrapping) {
      return stored(d, Op::wrapping(d, x...));
    } else if constexpr (kWords) {
      return Op::words(d, x...);
    } else if constexpr (kNumbers) {
      return stored(d, Op::numbers(d, x...));
    } else {
      return stored(d, Op::integers(d, x...));
    }
  }

  template <class T, bool kOnBits = false>
  static HWY_FLATTEN void vectors(const Instruction& instruction, std::byte* const* at,
                                  size_t count) {
    const hn::ScalableTag<T> d;
    constexpr size_t kLanes = hn::MaxLanes(d);
    const T* const in[] = {reinterpret_cast<const T*>(at[instruction.inputs[kInputs]])...};
    const size_t masks[] = {instruction.mask(kInputs)...};
    const hn::DFromV<decltype(call<kOnBits>(d, hn::LoadU(d, in[kInputs])...))> results;
    auto* const out = reinterpret_cast<hn::TFromD<decltype(results)>*>(at[instruction.output]);
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      // With so little to write, the processor does not fetch far enough ahead by itself.
      if constexpr (sizeof(*out) * 4 <= sizeof(T))
        (hwy::Prefetch(in[kInputs] + ((i + 16 * kLanes) & masks[kInputs])), ...);
      hn::StoreU(call<kOnBits>(d, hn::LoadU(d, in[kInputs] + (i & masks[kInputs]))...), results,
                 out + i);
    }
    if (i == count) return;
    const auto load_rest = [&](const T* source) HWY_ATTR {
      const auto x = load_n(d, source, count - i);
      return kWords && std::is_integral_v<T>
                 ? hn::IfThenElse(hn::FirstN(d, count - i), x, hn::Set(d, 1))
                 : x;
    };
    store_n(call<kOnBits>(d, load_rest(in[kInputs] + (i & masks[kInputs]))...), results, out + i,
            count - i);
  }

  template <class T>
  static void scalars(const Instruction& instruction, std::byte* const* at, size_t count) {
    const T* const in[] = {reinterpret_cast<const T*>(at[instruction.inputs[kInputs]])...};
    const size_t masks[] = {instruction.mask(kInputs)...};
    T* const out = reinterpret_cast<T*>(at[instruction.output]);
    for (size_t i = 0; i < count; ++i) out[i] = Op::each(in[kInputs][i & masks[kInputs]]...);
  }

  static Lanes for_floats(size_t width) {
    if constexpr (kBits) {
      if (width == 2) return vectors<int16_t, true>;
      if (width == 4) return vectors<int32_t, true>;
      if (width == 8) return vectors<int64_t, true>;
    } else if constexpr (kFloats || kNumbers) {
      if (width == 4) return vectors<float>;
      if (width == 8) return vectors<double>;
    }
    return nullptr;
  }

  static Lanes pick(DType dtype) {
    const size_t width = size_of(dtype);
    if (is_float(dtype)) return for_floats(width);
    if constexpr (kWrapping) {
      if (width == 1) return vectors<int8_t>;
      if (width == 2) return vectors<int16_t>;
      return width == 4 ? vectors<int32_t> : vectors<int64_t>;
    } else if constexpr (kIntegers || kNumbers) {
      if constexpr (std::is_base_of_v<WithBytes, Op>) {
        if (dtype == DType::int8) return vectors<int8_t>;
        if (dtype == DType::uint8 || dtype == DType::boolean) return vectors<uint8_t>;
      }
      if (dtype == DType::int32) return vectors<int32_t>;
      if (dtype == DType::int64) return vectors<int64_t>;
      if (dtype == DType::uint64) return vectors<uint64_t>;
    } else if constexpr (kEach) {
      if constexpr (kWords) {
        if (dtype == DType::int32) return vectors<int32_t>;
      }
      if (dtype == DType::int64) return scalars<int64_t>;
      if (dtype == DType::uint64) return scalars<uint64_t>;
    }
    return nullptr;
  }
};

template <class Op, size_t... kInputs>
constexpr PickLanes pick_for(std::index_sequence<kInputs...> /*inputs*/) {
  return Definition<Op, kInputs...>::pick;
}

/// The lanes of an operation on so many operands, for Emitter::apply.
template <class Op, size_t kOperands>
inline constexpr PickLanes lanes_of = pick_for<Op>(std::make_index_sequence<kOperands>());

/// Emits the operation on the node's inputs and attributes.
template <class Op, size_t kInputs, DType kResult = DType::undefined>
Term emit_plain(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  if constexpr (requires { Op::kAttributes; }) {
    std::array<float, Op::kAttributes.size()> values;
    for (size_t i = 0; i < values.size(); ++i) values[i] = node.attributes.real(Op::kAttributes[i]);
    return emitter.apply(lanes_of<Op, kInputs + Op::kAttributes.size()>, inputs, values, kResult);
  } else {
    return emitter.apply(lanes_of<Op, kInputs>, inputs, {}, kResult);
  }
}

template <class Op>
inline constexpr Implementation unary = elementwise<emit_plain<Op, 1>>;
template <class Op>
inline constexpr Implementation binary = elementwise<emit_plain<Op, 2>, align_legacy>;

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#ifndef ONNXRUN_EXPORT_ROWS
/// Ends a file of elementwise operators: defines the family's function from its `kRows`, for the
/// instruction set that the CPU has.
#define ONNXRUN_EXPORT_ROWS(family)                                      \
  namespace onnxrun {                                                    \
  std::span<const OpRow> family() { return ONNXRUN_DISPATCH(family)(); } \
  }
#endif
