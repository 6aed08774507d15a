#include "ops/kernels/gemm/paired.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/kernels/gemm/bands.hpp"
#include "runtime/base/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/paired.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/bands-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// No CPU with spare adders stops at the baseline.
constexpr bool kMayPair = HWY_TARGET <= HWY_AVX2;
constexpr size_t kWidth = kPairedVectors * kFloatLanes;

struct PairedFloats {
  using Words = Floats;
  static HWY_INLINE FloatVector add(FloatVector a, FloatVector b) { return hn::Add(a, b); }
  static HWY_INLINE FloatVector multiply_add(FloatVector a, FloatVector b, FloatVector sum) {
#if HWY_TARGET <= HWY_AVX2 && !HWY_COMPILER_CLANG
    // Free to overwrite a factor instead, GCC shuffles the sums between registers and spills some.
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::MulAdd(a, b, sum);
#endif
  }
  static HWY_INLINE FloatVector to_floats(FloatVector sum) { return sum; }
};

// One stretch's part of the balance. B's element is its scaled one times row_scale * column_scale,
// so A's is multiplied by the former.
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
  // A lone vector is copied twice.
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

// Leaves a stretch of up to kWidth columns in `target` as floats, in rows of that width.
HWY_NOINLINE void stage_weights(const PackedMatrix& b, const Stretch& stretch, size_t column,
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

// Calls visit(column, its first vector in `staged`) for each vector of the columns, with the rows
// scaled as the balance so far says.
template <class Visit>
HWY_INLINE void each_column_vector(const PackedMatrix& b, const Stretch& stretch,
                                   const Balance<float>& balance, float* staged,
                                   const Visit& visit) {
  for (size_t column = 0; column < b.columns; column += kFloatLanes) {
    if (column % kWidth == 0) {
      stage_weights(b, stretch, column, balance.row_factors, balance.column_factors + column,
                    staged);
    }
    visit(column, staged + column % kWidth);
  }
}

// Returns whether the stretch is finite, and each live column has both signs and a weight that is
// no multiple of 1/256, as learned ones have.
[[maybe_unused]] bool balance_rows(const PackedMatrix& b, const Stretch& stretch,
                                   const Balance<float>& balance, float* staged,
                                   float* magnitudes) {
  const Floats d;
  std::fill(balance.row_factors, balance.corrections, 1.0F);
  std::fill_n(magnitudes, stretch.length * kFloatLanes, 0.0F);
  bool is_learned = true;
  each_column_vector(b, stretch, balance, staged, [&](size_t, const float* weights) HWY_ATTR {
    add_row_magnitudes(weights, kWidth, stretch.length, magnitudes);
    // Learned columns show it in their first few weights.
    FloatVector least = hn::Zero(d);
    FloatVector most = hn::Zero(d);
    auto is_fine = hn::Lt(least, least);
    auto is_shown = is_fine;
    for (size_t k = 0; k < stretch.length && !hn::AllTrue(d, is_shown); ++k) {
      const FloatVector steps = hn::Mul(hn::Load(d, weights + k * kWidth), hn::Set(d, 256));
      least = hn::Min(least, steps);
      most = hn::Max(most, steps);
      is_fine = hn::Or(is_fine, hn::Ne(steps, hn::Round(steps)));
      is_shown = hn::And(is_fine, hn::And(hn::Lt(least, hn::Zero(d)), hn::Gt(most, hn::Zero(d))));
    }
    is_learned &= hn::AllTrue(d, hn::Or(is_shown, hn::Lt(hn::Sub(most, least), hn::Set(d, kDead))));
  });
  for (size_t k = 0; k < stretch.length; ++k) {
    const float mean = sum_of(hn::Load(d, magnitudes + k * kFloatLanes)) / b.columns;
    is_learned &= std::isfinite(mean);
    // Inputs are often all positive. With these signs their a a' cancel, and the sums stay small.
    const float sign = k % 6 == 0 ? -1 : 1;
    balance.row_scales[k] = sign * power_of_two_below(std::max(mean, kDead));
    balance.row_factors[k] = 1 / balance.row_scales[k];
  }
  return is_learned;
}

// Returns the most weights that any live column all but ignores.
[[maybe_unused]] float balance_columns(const PackedMatrix& b, const Stretch& stretch,
                                       const Balance<float>& balance, float* staged) {
  const Floats d;
  const FloatVector one = hn::Set(d, 1);
  FloatVector most_ignored = hn::Zero(d);
  each_column_vector(b, stretch, balance, staged, [&](size_t at, const float* weights) HWY_ATTR {
    const auto row = [&](size_t k) HWY_ATTR { return hn::Load(d, weights + k * kWidth); };
    const FloatVector mean = mean_magnitudes(weights, kWidth, stretch.length);
    const FloatVector scale =
        hn::And(hn::Max(mean, hn::Set(d, kDead)), hn::Set(d, std::bit_cast<float>(0x7f800000)));
    const FloatVector factor = hn::Div(one, scale);
    FloatVector ignored = hn::Zero(d);
    FloatVector products = hn::Zero(d);
    const FloatVector slight =
        hn::IfThenElseZero(hn::Gt(mean, hn::Set(d, kDead)), hn::Mul(scale, hn::Set(d, 0x1p-10F)));
    for (size_t k = 0; k < stretch.length; ++k) {
      if (std::abs(balance.row_scales[k]) > kDead)
        ignored = hn::Add(ignored, hn::IfThenElseZero(hn::Lt(hn::Abs(row(k)), slight), one));
      if (k % 3 == 0 && k + 3 <= stretch.length)
        products = hn::NegMulAdd(hn::Mul(row(k), factor), hn::Mul(row(k + 1), factor), products);
    }
    most_ignored = hn::Max(most_ignored, ignored);
    hn::StoreU(factor, d, balance.column_factors + at);
    // A column of zeros gives exactly its bias.
    hn::StoreU(hn::IfThenZeroElse(hn::Eq(mean, hn::Zero(d)), scale), d, balance.column_scales + at);
    hn::StoreU(products, d, balance.corrections + at);
  });
  return hn::GetLane(hn::MaxOfLanes(d, most_ignored));
}

void write_whole_balance(const PackedMatrix& b, float* whole) {
  if constexpr (kMayPair) {
    const Buffer room(kMaxStretch * (kWidth + kFloatLanes) * sizeof(float));
    float* staged = room.data<float>();
    const size_t length = stretch_of(b.depth);
    for (size_t first = 0; first < b.depth; first += length) {
      const Stretch stretch{first / length, first, std::min(length, b.depth - first)};
      const Balance<float> balance(whole, b, stretch.index);
      const bool is_learned = balance_rows(b, stretch, balance, staged, staged + length * kWidth);
      *balance.least_spread =
          is_learned ? 2 + balance_columns(b, stretch, balance, staged) : length;
      if (4 * *balance.least_spread > length) {
        whole[0] = 0;
        return;
      }
    }
  }
}

size_t balance_floats(const PackedMatrix& b) {
  return ceil_div(b.depth, stretch_of(b.depth)) * Balance<float>::stretch_floats(b);
}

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
  if constexpr (kMayPair) {
    const PackedMatrix& b = product.b;
    const auto stage_rows = [&](const Stretch& stretch, const float* a, size_t a_stride,
                                size_t rows, StagedRows& staged) HWY_ATTR {
      stage_inputs({b.balance, b, stretch.index}, stretch.length, a, a_stride, rows, staged);
    };
    const auto stage_columns = [&](const Stretch& stretch, size_t column, size_t) HWY_ATTR {
      const Balance<const float> balance(b.balance, b, stretch.index);
      stage_weights(b, stretch, column, balance.row_factors, balance.column_factors + column,
                    scratch);
      return StagedColumns{scratch, kWidth, balance.column_scales + column,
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

size_t balance_size(const PackedMatrix& b) { return ONNXRUN_DISPATCH(balance_floats)(b); }

void write_balance(const PackedMatrix& b, float* balance) {
  std::fill_n(balance, balance_size(b), 0.0F);
  ONNXRUN_DISPATCH(write_whole_balance)(b, balance);
}

const float* if_usable(const float* balance) { return balance[0] > 0 ? balance : nullptr; }

void multiply_paired_band(const Product& product, const Block& band, size_t thread,
                          float* scratch) {
  ONNXRUN_DISPATCH(multiply_balanced_band)(product, band, thread, scratch);
}

}  // namespace onnxrun
#endif
