// Reads a balance, and scales B by it. Included once for each instruction set.
#if defined(ONNXRUN_GEMM_BALANCE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_GEMM_BALANCE_INL
#undef ONNXRUN_GEMM_BALANCE_INL
#else
#define ONNXRUN_GEMM_BALANCE_INL
#endif

#include <bit>

#include "ops/kernels/gemm/bands-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// No CPU with spare adders stops at the baseline.
inline constexpr bool kMayPairFloats = HWY_TARGET <= HWY_AVX2;

/// One stretch's part of the balance. An element of B is multiplied by the factors of its row and
/// its column. The scales are their inverses: A's elements take the row's, and the sums the
/// column's.
template <class T>
struct Balance {
  Balance(T* balance, const PackedMatrix& b, size_t stretch)
      : least_spread(balance + stretch * stretch_floats(b)),
        row_scales(least_spread + kFloatLanes),
        row_factors(row_scales + padded(stretch_of(b.depth))),
        column_scales(row_factors + padded(stretch_of(b.depth))),
        column_factors(column_scales + padded(b.columns)),
        corrections(column_factors + padded(b.columns)) {}

  static size_t padded(size_t count) { return round_up(count, kFloatLanes); }
  static size_t stretch_floats(const PackedMatrix& b) {
    return kFloatLanes + 2 * padded(stretch_of(b.depth)) + 3 * padded(b.columns);
  }

  /// A paired sum's error is relative to the whole row of A, also to elements that a column all but
  /// ignores. So a row is paired only if it is spread over more elements than any column ignores.
  T* least_spread;
  T* row_scales;
  T* row_factors;
  T* column_scales;
  T* column_factors;
  T* corrections;
};

HWY_INLINE float power_of_two_below(float x) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & 0x7f800000);
}

HWY_INLINE float sum_of(FloatVector x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }

template <PanelFormat kFormat>
void copy_scaled(StagedColumns from, size_t depth, size_t vectors, const float* row_factors,
                 const float* column_factors, float* target) {
  constexpr size_t kSteps = kFormat == PanelFormat::float32 ? 1 : 2;
  const Floats d;
  // If there is just one vector, it fills both places.
  const size_t second = (vectors - 1) * kFloatLanes;
  const FloatVector factors[] = {hn::LoadU(d, column_factors),
                                 hn::LoadU(d, column_factors + second)};
  for (size_t k = 0; k < depth; k += kSteps, from.words += from.stride) {
    ONNXRUN_UNROLLED
    for (size_t i = 0; i < 2 * kSteps; ++i, target += kFloatLanes) {
      const FloatVector weights = load_row<kFormat>(from.words + i % 2 * second, i / 2);
      hn::Store(hn::Mul(hn::Mul(weights, hn::Set(d, row_factors[k + i / 2])), factors[i % 2]), d,
                target);
    }
  }
}

/// Leaves a stretch of up to kPairedWidth columns in `target` as floats, in rows of that width.
HWY_NOINLINE inline void stage_weights(const PackedMatrix& b, const Stretch& stretch, size_t column,
                                       const float* row_factors, const float* column_factors,
                                       float* target) {
  using enum PanelFormat;
  const auto copy = b.format == float32   ? copy_scaled<float32>
                    : b.format == float16 ? copy_scaled<float16>
                                          : copy_scaled<bfloat16>;
  copy(columns_in_panel(b, stretch, column), stretch.length,
       std::min(kPairedVectors, ceil_div(b.columns - column, kFloatLanes)), row_factors,
       column_factors, target);
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
