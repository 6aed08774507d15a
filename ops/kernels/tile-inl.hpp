// What the kernels that keep a tile of results in registers share. Included once for each
// instruction set.
#if defined(ONNXRUN_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_TILE_INL
#undef ONNXRUN_TILE_INL
#else
#define ONNXRUN_TILE_INL
#endif

#include "ops/kernels/simd-inl.hpp"

// An array of vectors stays in registers only if every loop over it is unrolled.
#undef ONNXRUN_UNROLLED
#define ONNXRUN_UNROLLED _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || !HWY_ARCH_X86;
/// Six rows of this many sums, a row of B and an element of A fill the registers.
inline constexpr size_t kPanelVectors = kHas32Registers ? 4 : 2;
inline constexpr size_t kPanelWidth = kPanelVectors * kFloatLanes;

/// Loads `count` floats, at most a vector's.
HWY_INLINE FloatVector load_up_to(const float* source, size_t count) {
  const Floats d;
  // Masks cost nothing on AVX-512 and much elsewhere.
  if (HWY_TARGET > HWY_AVX3 && HWY_LIKELY(count == kFloatLanes)) return hn::LoadU(d, source);
  return load_n(d, source, count);
}

HWY_INLINE void store_up_to(FloatVector vector, float* target, size_t count) {
  const Floats d;
  if (HWY_TARGET > HWY_AVX3 && HWY_LIKELY(count == kFloatLanes)) {
    hn::StoreU(vector, d, target);
  } else {
    store_n(vector, d, target, count);
  }
}

/// Keeps a NaN in `x`.
HWY_INLINE FloatVector clamped(FloatVector x, FloatVector low, FloatVector high) {
#if HWY_ARCH_X86
  // These instructions return their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  x = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(x, high), high, x);
#endif
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
