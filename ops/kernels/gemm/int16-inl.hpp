// Rounding floats to int16 so that no sum of their products overflows. Included once for each
// instruction set.
#if defined(ONNXRUN_GEMM_INT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_INT16_INL
#undef ONNXRUN_GEMM_INT16_INL
#else
#define ONNXRUN_GEMM_INT16_INL
#endif

#include "ops/kernels/gemm/narrow-inl.hpp"
#include "ops/kernels/simd/adders.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// Magnitudes below this count as this, so that every factor is finite.
inline constexpr float kLeastMagnitude = 1e-33F;

inline constexpr float kLargestInt16 = 32'767;
/// Paired, a weight and an element of A must add up within int16. By their norm alone, 128 or more
/// normally distributed weights seldom pass this.
inline constexpr float kLargestPairedWeight = 13'000;
/// Without VNNI the adders are busy anyway, and the CPUs with both have AVX-512.
inline constexpr bool kMayPairInt16 = HWY_TARGET <= HWY_AVX3;
inline bool pairs_int16() { return kMayPairInt16 && has_spare_adders(); }

/// What to multiply a stretch of a row of A or a column of B by, before rounding it to int16. With
/// a Euclidean norm of at most 46,000 on both sides, and 12 more for rounding, no dot product
/// reaches 2^31 = 46,341^2, by Cauchy-Schwarz. So outliers need no calibration. `squares` is the
/// sum of the squares of the numbers over `largest`.
HWY_INLINE FloatVector int16_factor(FloatVector largest, FloatVector squares,
                                    float bound = kLargestInt16) {
  const Floats d;
  return hn::Div(hn::Min(hn::Div(hn::Set(d, 46'000), hn::Sqrt(squares)), hn::Set(d, bound)),
                 largest);
}

/// The integer nearest to a product that fits int16. Adding 1.5 * 2^23 leaves it in the low bits.
HWY_INLINE IntVector nearest_to(FloatVector x, FloatVector factor) {
  const FloatVector rounder = hn::Set(Floats(), 0x1.8p23F);
  return hn::Sub(hn::BitCast(Ints(), hn::MulAdd(x, factor, rounder)), hn::BitCast(Ints(), rounder));
}

/// Adds the two products of int16 in each lane, as a tile's step.
template <bool kNative>
struct AddPairProducts {
  HWY_INLINE IntVector operator()(IntVector a, IntVector b, IntVector sum) const {
    sum = pair_dot<kNative>(sum, a, b);
#if HWY_ARCH_X86 && !HWY_COMPILER_CLANG
    // GCC would otherwise make all of a tile's products before it adds any, and spill the sums.
    if constexpr (!kNative) asm volatile("" : "+x"(sum.raw));
#endif
    return sum;
  }
};

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
