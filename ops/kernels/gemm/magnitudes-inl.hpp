// Measures the rows and columns of B, for the products that scale them. A row of small weights may
// well meet large inputs, which then must not drown the others. Included once for each instruction
// set.
#if defined(ONNXRUN_GEMM_MAGNITUDES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_MAGNITUDES_INL
#undef ONNXRUN_GEMM_MAGNITUDES_INL
#else
#define ONNXRUN_GEMM_MAGNITUDES_INL
#endif

#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// Rows and columns of B whose mean magnitude is less are dead, and are scaled no further.
inline constexpr float kDead = 0x1p-100F;

/// The mean magnitude of each of a vector of columns.
HWY_INLINE FloatVector mean_magnitudes(const float* weights, size_t stride, size_t depth) {
  const Floats d;
  FloatVector sum = hn::Zero(d);
  for (size_t k = 0; k < depth; ++k)
    sum = hn::Add(sum, hn::Abs(hn::LoadU(d, weights + k * stride)));
  return hn::Div(sum, hn::Set(d, depth));
}

/// Adds each row's magnitudes to a vector of `sums` for that row, each over its column's mean, so
/// that every live column counts alike.
HWY_INLINE void add_row_magnitudes(const float* weights, size_t stride, size_t depth, float* sums) {
  const Floats d;
  const FloatVector mean = mean_magnitudes(weights, stride, depth);
  const FloatVector share =
      hn::IfThenElseZero(hn::Gt(mean, hn::Set(d, kDead)), hn::Div(hn::Set(d, 1), mean));
  for (size_t k = 0; k < depth; ++k, sums += kFloatLanes) {
    const FloatVector magnitude = hn::Abs(hn::LoadU(d, weights + k * stride));
    hn::StoreU(hn::MulAdd(magnitude, share, hn::LoadU(d, sums)), d, sums);
  }
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
