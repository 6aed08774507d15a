// Panels of 16-bit numbers. Included once for each instruction set.
//
// Two rows of a panel share the room of one. In each vector of it, float16 has the lanes of the
// first row and then those of the second, which is how the CPU converts them. The other formats
// have the first row in the low half of each word.
#if defined(ONNXRUN_GEMM_NARROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_NARROW_INL
#undef ONNXRUN_GEMM_NARROW_INL
#else
#define ONNXRUN_GEMM_NARROW_INL
#endif

#include <limits>

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/simd/adders.hpp"
#include "ops/kernels/simd/dot-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

inline constexpr bool kConvertsFloat16 = kHasFloat16;
using Halves = hn::Rebind<hwy::float16_t, Floats>;

/// The first or the second row in a vector of a panel. One of float32 has only a first.
template <PanelFormat kFormat>
HWY_INLINE FloatVector load_row(const float* vector, size_t second) {
  const Floats d;
  if constexpr (kFormat == PanelFormat::float16 && kConvertsFloat16) {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(vector);
    return hn::PromoteTo(d, hn::LoadU(Halves(), halves + second * kFloatLanes));
  } else if constexpr (kFormat == PanelFormat::bfloat16) {
    const IntVector words = hn::BitCast(Ints(), hn::LoadU(d, vector));
    return hn::BitCast(
        d, second ? hn::And(words, hn::Set(Ints(), ~0xffff)) : hn::ShiftLeft<16>(words));
  } else {
    return hn::LoadU(d, vector);
  }
}

/// The integer nearest to a product that fits int16. Adding 1.5 * 2^23 leaves it in the low bits.
HWY_INLINE IntVector nearest_to(FloatVector x, FloatVector factor) {
  const FloatVector rounder = hn::Set(Floats(), 0x1.8p23F);
  return hn::Sub(hn::BitCast(Ints(), hn::MulAdd(x, factor, rounder)), hn::BitCast(Ints(), rounder));
}

HWY_INLINE void store_pair(IntVector low, IntVector high, float* vector) {
  const IntVector words = hn::Or(hn::And(low, hn::Set(Ints(), 0xffff)), hn::ShiftLeft<16>(high));
  hn::StoreU(hn::BitCast(Floats(), words), Floats(), vector);
}

template <bool kNative>
HWY_INLINE IntVector add_pair_products(IntVector sum, IntVector a, IntVector b) {
  sum = pair_dot<kNative>(sum, a, b);
#if HWY_ARCH_X86 && !HWY_COMPILER_CLANG
  // GCC would otherwise make all of a tile's products before it adds any, and spill the sums.
  if constexpr (!kNative) asm volatile("" : "+x"(sum.raw));
#endif
  return sum;
}

/// Fetches `count` words, which are at most a panel's row, into the second-level cache.
template <size_t kVectors>
HWY_INLINE void fetch_share(const float* words, size_t count) {
  constexpr size_t kLines = ceil_div(kVectors * kFloatLanes * sizeof(float), kAlignment);
  ONNXRUN_UNROLLED
  for (size_t line = 0; line < kLines; ++line)
    __builtin_prefetch(words + line * (count / kLines), 0, 2);
}

/// Rows and columns of B whose mean magnitude is less are dead, and are scaled no further.
inline constexpr float kDead = 0x1p-100F;

/// Of a vector of columns.
HWY_INLINE FloatVector mean_magnitudes(const float* weights, size_t stride, size_t depth) {
  const Floats d;
  FloatVector sum = hn::Zero(d);
  for (size_t k = 0; k < depth; ++k)
    sum = hn::Add(sum, hn::Abs(hn::LoadU(d, weights + k * stride)));
  return hn::Div(sum, hn::Set(d, depth));
}

/// Adds to a vector for each row, with the same say for each live column. A row of small weights
/// may well meet large inputs, which then must not drown the others.
HWY_INLINE void add_row_magnitudes(const float* weights, size_t stride, size_t depth, float* sums) {
  const Floats d;
  const FloatVector mean = mean_magnitudes(weights, stride, depth);
  const FloatVector say =
      hn::IfThenElseZero(hn::Gt(mean, hn::Set(d, kDead)), hn::Div(hn::Set(d, 1), mean));
  for (size_t k = 0; k < depth; ++k, sums += kFloatLanes) {
    const FloatVector magnitude = hn::Abs(hn::LoadU(d, weights + k * stride));
    hn::StoreU(hn::MulAdd(magnitude, say, hn::LoadU(d, sums)), d, sums);
  }
}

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

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
