// Products of floats by Winograd's inner product (bands-inl.hpp), on balanced operands
// (balance.hpp).

#include "ops/kernels/gemm/bands.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/paired.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/balance-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

struct PairedFloats {
  using Words = Floats;
  static HWY_INLINE FloatVector add(FloatVector a, FloatVector b) { return hn::Add(a, b); }
  static HWY_INLINE FloatVector multiply_add(FloatVector a, FloatVector b, FloatVector sum) {
#if HWY_TARGET <= HWY_AVX2
    // Free to overwrite a factor instead, compilers shuffle the sums between registers.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
  static HWY_INLINE FloatVector to_floats(FloatVector sum) { return sum; }
};

HWY_INLINE void stage_inputs(const Balance<const float>& balance, size_t depth, const float* a,
                             size_t a_stride, size_t rows, StagedRows& staged) {
  const Floats d;
  float factors[kStagedGroup];
  bool pairs[kStagedGroup];
  const float* row_scales = balance.row_scales;
  for (size_t r = 0; r < rows; ++r) {
    const float* row = a + r * a_stride;
    FloatVector magnitudes = hn::Zero(d);
    FloatVector squares = hn::Zero(d);
    for_each_vector(depth, [&](size_t k, auto lanes) HWY_ATTR {
      const FloatVector x = hn::Mul(lanes.load(row + k), lanes.load(row_scales + k));
      magnitudes = hn::Add(magnitudes, hn::Abs(x));
      squares = hn::MulAdd(x, x, squares);
    });
    // n equal magnitudes among zeros have a spread of n. Zeros, infinities and NaN have none.
    const float sum = sum_of(magnitudes);
    const float square = sum_of(squares);
    pairs[r] = square > 1e-30F && square < 1e30F && sum * sum > *balance.least_spread * square;
    // A plain row leaves room for B's scaled weights, which may be hundreds.
    factors[r] = pairs[r] ? power_of_two_below(depth / sum) : square < 1e30F ? 1 : 0x1p-20F;
  }
  const size_t first_slot = staged.paired;
  for (size_t r = 0; r < rows; ++r) {
    const float* row = a + r * a_stride;
    float* target = staged.at(staged.add(1 / factors[r], pairs[r]));
    const FloatVector factor = hn::Set(d, factors[r]);
    for_each_vector(depth, [&](size_t k, auto lanes) HWY_ATTR {
      const FloatVector x = hn::Mul(lanes.load(row + k), lanes.load(row_scales + k));
      hn::Store(hn::Mul(x, factor), d, target + k);
    });
  }
  for (size_t slot = first_slot; slot < staged.paired; ++slot)
    staged.corrections[slot] = correction_of<PairedFloats>(staged.at(slot), depth);
}

void multiply_balanced_band(const Product& product, const Block& band, size_t thread,
                            float* scratch) {
  if constexpr (kMayPairFloats) {
    const PackedMatrix& b = product.b;
    const auto stage_rows = [&](const Stretch& stretch, const float* a, size_t a_stride,
                                size_t rows, StagedRows& staged) HWY_ATTR {
      stage_inputs({b.balance, b, stretch.index}, stretch.length, a, a_stride, rows, staged);
    };
    const auto stage_columns = [&](const Stretch& stretch, size_t column, size_t) HWY_ATTR {
      const Balance<const float> balance(b.balance, b, stretch.index);
      stage_weights(b, stretch, column, balance.row_factors, balance.column_factors + column,
                    scratch);
      return StagedColumns{scratch, kPairedWidth, balance.column_scales + column,
                           balance.corrections + column};
    };
    multiply_band(product, band, thread, scratch, paired_tile_shapes<PairedFloats>(), stage_rows,
                  stage_columns);
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void multiply_paired_band(const Product& product, const Block& band, size_t thread,
                          float* scratch) {
  ONNXRUN_DISPATCH(multiply_balanced_band)(product, band, thread, scratch);
}

}  // namespace onnxrun
#endif
