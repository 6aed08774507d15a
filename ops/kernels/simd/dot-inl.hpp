// Sums of four products of bytes in each 32-bit lane, which Highway 1.0 lacks. Included once for
// each instruction set. VNNI and NEON's dot product are written as assembly, so that they can
// stand in functions that are compiled for CPUs without them.
#if defined(ONNXRUN_DOT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_DOT_INL
#undef ONNXRUN_DOT_INL
#else
#define ONNXRUN_DOT_INL
#endif

#include <cstring>

#include "ops/kernels/quantized/quantize-inl.hpp"
#include "ops/kernels/simd/dot_instructions.hpp"
#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// Whether dot()'s first factors are signed. Its second factors always are.
inline bool dot_is_signed() { return HWY_ARCH_WASM ? dot_instructions().is_signed : HWY_ARCH_ARM; }
/// Whether some CPUs of this instruction set have dot() as one instruction.
inline constexpr bool kMayHaveNativeDot =
    HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64 || kRelaxedSimd;
/// Whether the others add pairs of products in 16 bits.
inline constexpr bool kDotMaySaturate = HWY_ARCH_X86 || kRelaxedSimd;

inline bool has_native_dot() {
  if constexpr (!kMayHaveNativeDot) return false;
  return HWY_TARGET == HWY_AVX2 ? dot_instructions().avx_vnni : dot_instructions().widest;
}

HWY_INLINE int32_t word_at(const void* bytes) {
  int32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

HWY_INLINE IntVector broadcast_word(const void* bytes) { return hn::Set(Ints(), word_at(bytes)); }

#if HWY_ARCH_X86

#undef ONNXRUN_INTRINSIC
#if HWY_TARGET <= HWY_AVX3
#define ONNXRUN_INTRINSIC(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define ONNXRUN_INTRINSIC(name) _mm256_##name
#else
#define ONNXRUN_INTRINSIC(name) _mm_##name
#endif

/// The product of a lane in [0, 32767] and one that fits int16.
HWY_INLINE IntVector multiply_small(IntVector positive, IntVector any) {
  return {ONNXRUN_INTRINSIC(madd_epi16)(positive.raw, any.raw)};
}

/// Adds to a sum that is held in two 16-bit halves unless kNative. Each half must fit.
template <bool kNative>
HWY_INLINE IntVector narrow_dot(IntVector sum, IntVector first, IntVector second) {
  if constexpr (!kNative) {
    return {ONNXRUN_INTRINSIC(add_epi16)(sum.raw,
                                         ONNXRUN_INTRINSIC(maddubs_epi16)(first.raw, second.raw))};
  } else if constexpr (HWY_TARGET <= HWY_AVX3) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(first.raw), "v"(second.raw));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(first.raw), "x"(second.raw));
  }
  return sum;
}

/// Adds the two products of int16 in each lane.
template <bool kNative>
HWY_INLINE IntVector pair_dot(IntVector sum, IntVector first, IntVector second) {
  if constexpr (!kNative) {
    return hn::Add(sum, IntVector{ONNXRUN_INTRINSIC(madd_epi16)(first.raw, second.raw)});
  } else if constexpr (HWY_TARGET <= HWY_AVX3) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(first.raw), "v"(second.raw));
  } else {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(first.raw), "x"(second.raw));
  }
  return sum;
}

/// The value of a sum from narrow_dot().
template <bool kNative>
HWY_INLINE IntVector widen_sum(IntVector sum) {
  return kNative ? sum : multiply_small(hn::Set(Ints(), 0x00010001), sum);
}

/// Unless kNative, the products of bytes 0 and 1, and those of 2 and 3, must add up within int16.
template <bool kNative>
HWY_INLINE IntVector dot(IntVector sum, IntVector first, IntVector second) {
  if constexpr (kNative) return narrow_dot<true>(sum, first, second);
  return hn::Add(sum, widen_sum<false>({ONNXRUN_INTRINSIC(maddubs_epi16)(first.raw, second.raw)}));
}

#elif HWY_ARCH_WASM

HWY_INLINE IntVector multiply_small(IntVector positive, IntVector any) {
  return {wasm_i32x4_dot_i16x8(positive.raw, any.raw)};
}

template <bool kNative>
HWY_INLINE IntVector dot(IntVector sum, IntVector first, IntVector second) {
  return {add_byte_products(sum.raw, first.raw, second.raw)};
}

template <bool kNative>
HWY_INLINE IntVector pair_dot(IntVector sum, IntVector first, IntVector second) {
  return hn::Add(sum, multiply_small(first, second));
}

#else

HWY_INLINE IntVector multiply_small(IntVector positive, IntVector any) {
  return hn::Mul(positive, any);
}

template <bool kNative>
HWY_INLINE IntVector dot(IntVector sum, IntVector first, IntVector second) {
  if constexpr (kNative) {
    // The directive lets an assembler for Armv8.0 accept the instruction.
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(first.raw), "w"(second.raw));
    return sum;
  } else {
    const int8x16_t a = vreinterpretq_s8_s32(first.raw);
    const int8x16_t b = vreinterpretq_s8_s32(second.raw);
    const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)));
    return hn::Add(sum, IntVector(vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(a, b)))));
  }
}

template <bool kNative>
HWY_INLINE IntVector pair_dot(IntVector sum, IntVector first, IntVector second) {
  const int16x8_t a = vreinterpretq_s16_s32(first.raw);
  const int16x8_t b = vreinterpretq_s16_s32(second.raw);
  const int32x4_t low = vmull_s16(vget_low_s16(a), vget_low_s16(b));
  return hn::Add(sum, IntVector(vpaddq_s32(low, vmull_high_s16(a, b))));
}

#endif

#if !HWY_ARCH_X86
template <bool kNative>
HWY_INLINE IntVector narrow_dot(IntVector sum, IntVector first, IntVector second) {
  return dot<kNative>(sum, first, second);
}

template <bool kNative>
HWY_INLINE IntVector widen_sum(IntVector sum) {
  return sum;
}
#endif

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
