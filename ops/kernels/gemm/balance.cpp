#include "ops/kernels/gemm/balance.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/kernels/gemm/bands.hpp"
#include "runtime/base/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/balance.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/balance-inl.hpp"
#include "ops/kernels/gemm/magnitudes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Calls visit(column, its first vector in `staged`) for each vector of the columns, with the rows
// scaled as the balance so far says.
template <class Visit>
HWY_INLINE void each_column_vector(const PackedMatrix& b, const Stretch& stretch,
                                   const Balance<float>& balance, float* staged,
                                   const Visit& visit) {
  for (size_t column = 0; column < b.columns; column += kFloatLanes) {
    if (column % kPairedWidth == 0) {
      stage_weights(b, stretch, column, balance.row_factors, balance.column_factors + column,
                    staged);
    }
    visit(column, staged + column % kPairedWidth);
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
    add_row_magnitudes(weights, kPairedWidth, stretch.length, magnitudes);
    // Learned columns show it in their first few weights.
    FloatVector least = hn::Zero(d);
    FloatVector most = hn::Zero(d);
    auto is_fine = hn::Lt(least, least);
    auto is_shown = is_fine;
    for (size_t k = 0; k < stretch.length && !hn::AllTrue(d, is_shown); ++k) {
      const FloatVector steps = hn::Mul(hn::Load(d, weights + k * kPairedWidth), hn::Set(d, 256));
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
    const auto row = [&](size_t k) HWY_ATTR { return hn::Load(d, weights + k * kPairedWidth); };
    const FloatVector mean = mean_magnitudes(weights, kPairedWidth, stretch.length);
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
  if constexpr (kMayPairFloats) {
    const Buffer room(kMaxStretch * (kPairedWidth + kFloatLanes) * sizeof(float));
    float* staged = room.data<float>();
    const size_t length = stretch_of(b.depth);
    for (size_t first = 0; first < b.depth; first += length) {
      const Stretch stretch{first / length, first, std::min(length, b.depth - first)};
      const Balance<float> balance(whole, b, stretch.index);
      const bool is_learned =
          balance_rows(b, stretch, balance, staged, staged + length * kPairedWidth);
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

}  // namespace onnxrun
#endif
