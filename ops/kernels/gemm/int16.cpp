// Products of floats in 16-bit integers, of which x86 multiplies twice as many at a time. Each
// stretch of a row of A is scaled and rounded on the way in, as the columns of B were when packed,
// and the sums over a stretch are exact, paired or not.

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/kernels/gemm/bands.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/int16.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/bands-inl.hpp"
#include "ops/kernels/gemm/int16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <bool kNative>
struct Int16Pairs {
  using Words = Ints;
  static HWY_INLINE IntVector add(IntVector a, IntVector b) {
    const hn::Repartition<int16_t, Ints> shorts;
    return hn::BitCast(Ints(), hn::Add(hn::BitCast(shorts, a), hn::BitCast(shorts, b)));
  }
  static HWY_INLINE IntVector multiply_add(IntVector a, IntVector b, IntVector sum) {
    return AddPairProducts<kNative>()(a, b, sum);
  }
  static HWY_INLINE FloatVector to_floats(IntVector sum) { return hn::ConvertTo(Floats(), sum); }
};

// An infinity becomes 1 at an infinite scale, and so keeps its sign in the products.
HWY_NOINLINE void round_non_finite(const float* a, size_t count, StagedRows& staged) {
  const bool has_nan = std::any_of(a, a + count, [](float x) { return std::isnan(x); });
  using Limits = std::numeric_limits<float>;
  const size_t slot = staged.add(has_nan ? Limits::quiet_NaN() : Limits::infinity(), false);
  auto* target = reinterpret_cast<int16_t*>(staged.at(slot));
  for (size_t k = 0; k < count; ++k) target[k] = std::isinf(a[k]) ? (a[k] > 0 ? 1 : -1) : 0;
}

// For numbers whose own squares overflow or vanish.
HWY_NOINLINE float squares_over(float largest, const float* a, const float* scales, size_t count) {
  float sum = 0;
  for (size_t k = 0; k < count; ++k) {
    const float share = a[k] * scales[k] / largest;
    sum += share * share;
  }
  return sum;
}

// The rows share the divisions and the square root.
void round_rows(const float* a, size_t a_stride, size_t rows, size_t count,
                const float* column_scales, bool may_pair, StagedRows& staged) {
  const Floats d;
  const hn::Rebind<int16_t, Floats> shorts;
  HWY_ALIGN float largest[kStagedGroup] = {};
  HWY_ALIGN float squares[kStagedGroup] = {};
  for (size_t r = 0; r < rows; ++r) {
    const float* row = a + r * a_stride;
    // As integers, NaNs are the largest magnitudes.
    IntVector top = hn::Zero(Ints());
    FloatVector sum = hn::Zero(d);
    for_each_vector(count, [&](size_t k, auto lanes) HWY_ATTR {
      const FloatVector x = hn::Mul(lanes.load(row + k), lanes.load(column_scales + k));
      top = hn::Max(top, hn::BitCast(Ints(), hn::Abs(x)));
      sum = hn::MulAdd(x, x, sum);
    });
    largest[r] = hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(Ints(), top)));
    const bool is_usual = largest[r] == 0 || (largest[r] > 1e-15F && largest[r] < 1e15F);
    largest[r] = std::max(largest[r], is_usual ? 1e-15F : kLeastMagnitude);
    squares[r] = is_usual ? hn::GetLane(hn::SumOfLanes(d, sum)) / (largest[r] * largest[r])
                          : squares_over(largest[r], row, column_scales, count);
  }
  HWY_ALIGN float factors[kStagedGroup];
  HWY_ALIGN float scales[kStagedGroup];
  for (size_t r = 0; r < rows; r += kFloatLanes) {
    const FloatVector factor = int16_factor(hn::Load(d, largest + r), hn::Load(d, squares + r));
    hn::Store(factor, d, factors + r);
    hn::Store(hn::Div(hn::Set(d, 1), factor), d, scales + r);
  }
  for (size_t r = 0; r < rows; ++r) {
    const float* row = a + r * a_stride;
    if (!std::isfinite(largest[r])) {
      round_non_finite(row, count, staged);
      continue;
    }
    const bool pairs = may_pair && largest[r] * factors[r] < kLargestInt16 - kLargestPairedWeight;
    const size_t slot = staged.add(scales[r], pairs);
    auto* rounded = reinterpret_cast<int16_t*>(staged.at(slot));
    const FloatVector factor = hn::Set(d, factors[r]);
    for_each_vector(count, [&](size_t k, auto lanes) HWY_ATTR {
      const FloatVector x = hn::Mul(lanes.load(row + k), lanes.load(column_scales + k));
      hn::StoreU(hn::DemoteTo(shorts, nearest_to(x, factor)), shorts, rounded + k);
    });
  }
}

// On AVX-512, int16 is chosen only with the instruction.
template <bool kNative>
constexpr TileShapes kPlainTiles =
    tile_shapes<Int16Pairs<HWY_TARGET <= HWY_AVX3 || (kNative && kMayHaveNativeDot)>, 6, false>(
        std::make_index_sequence<kPanelVectors>());

void multiply_rounded_band(const Product& product, const Block& band, size_t thread,
                           float* scratch) {
  const PackedMatrix& b = product.b;
  TileShapes tiles = has_native_dot() ? kPlainTiles<true> : kPlainTiles<false>;
  // Fewer rows wait for memory anyway, and a smaller B does not repay the corrections.
  const bool may_pair =
      pairs_int16() && band.rows >= 2 * kPairedRows && b.depth >= 64 && b.columns >= 96;
  if constexpr (kMayPairInt16) {
    if (may_pair) tiles = paired_tile_shapes<Int16Pairs<true>>();
  }
  const auto stage_rows = [&](const Stretch& stretch, const float* a, size_t a_stride, size_t rows,
                              StagedRows& staged) HWY_ATTR {
    size_t slot = staged.paired;
    round_rows(a, a_stride, rows, stretch.length, b.row_scales() + stretch.first, may_pair, staged);
    for (; kMayPairInt16 && slot < staged.paired; ++slot)
      staged.corrections[slot] =
          correction_of<Int16Pairs<true>>(staged.at(slot), stretch.length / 2);
  };
  const auto stage_columns = [&](const Stretch& stretch, size_t column, size_t vectors) HWY_ATTR {
    StagedColumns columns = columns_in_panel(b, stretch, column);
    columns.scales = b.scales(stretch.index) + column;
    columns.corrections = b.corrections(stretch.index) + column;
    // Half of each row of a panel would use only half of the first-level cache.
    if (may_pair && band.rows >= 8 * kPairedRows && columns.stride > kPairedWidth &&
        vectors == kPairedVectors) {
      for (size_t k = 0; k < stretch.length / 2; ++k)
        std::memcpy(scratch + k * kPairedWidth, columns.words + k * columns.stride,
                    kPairedWidth * sizeof(float));
      columns.words = scratch;
      columns.stride = kPairedWidth;
    }
    return columns;
  };
  multiply_band(product, band, thread, scratch, tiles, stage_rows, stage_columns);
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void multiply_int16_band(const Product& product, const Block& band, size_t thread, float* scratch) {
  ONNXRUN_DISPATCH(multiply_rounded_band)(product, band, thread, scratch);
}

}  // namespace onnxrun
#endif
