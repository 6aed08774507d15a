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

#include "ops/kernels/gemm/gemm.hpp"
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

HWY_INLINE void store_pair(IntVector low, IntVector high, float* vector) {
  const IntVector words = hn::Or(hn::And(low, hn::Set(Ints(), 0xffff)), hn::ShiftLeft<16>(high));
  hn::StoreU(hn::BitCast(Floats(), words), Floats(), vector);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
