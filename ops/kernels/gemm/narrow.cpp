// Turns panels of float32 into panels of 16-bit numbers.

#include "ops/kernels/gemm/narrow.hpp"

#include <array>
#include <limits>

#include "ops/kernels/gemm/panels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/narrow.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/int16-inl.hpp"
#include "ops/kernels/gemm/magnitudes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

template <PanelFormat kFormat>
bool narrow_to(bool exact, const float* panel, size_t rows, size_t width, float* words) {
  const Floats d;
  const FloatVector infinity = hn::Set(d, std::numeric_limits<float>::infinity());
  auto fits = hn::FirstN(d, kFloatLanes);
  for (size_t row = 0; row < rows; row += 2, panel += width) {
    for (size_t column = 0; column < width;
         column += kFloatLanes, panel += kFloatLanes, words += kFloatLanes) {
      const FloatVector pair[] = {hn::LoadU(d, panel), hn::LoadU(d, panel + width)};
      if constexpr (kFormat == PanelFormat::bfloat16) {
        store_pair(hn::ShiftRight<16>(hn::BitCast(Ints(), pair[0])),
                   hn::ShiftRight<16>(hn::BitCast(Ints(), pair[1])), words);
      } else if constexpr (kConvertsFloat16) {
        auto* halves = reinterpret_cast<hwy::float16_t*>(words);
        hn::StoreU(hn::DemoteTo(Halves(), pair[0]), Halves(), halves);
        hn::StoreU(hn::DemoteTo(Halves(), pair[1]), Halves(), halves + kFloatLanes);
      }
      for (const size_t second : {0, 1}) {
        const FloatVector held = load_row<kFormat>(words, second);
        fits = hn::And(fits, exact ? hn::Eq(held, pair[second]) : hn::Lt(hn::Abs(held), infinity));
      }
    }
  }
  return hn::AllTrue(d, fits);
}

void measure_panel(const float* panel, size_t rows, size_t width, float* sums) {
  for (size_t column = 0; column < width; column += kFloatLanes)
    add_row_magnitudes(panel + column, width, rows, sums);
}

bool round_panel(const float* panel, size_t rows, size_t width, const IntegerStretch& target) {
  const Floats d;
  float* const words = target.words;
  std::array<float, kMaxStretch> row_factors;
  for (size_t row = 0; row < rows; ++row) row_factors[row] = 1 / target.row_scales[row];
  for (size_t column = 0; column < width; column += kFloatLanes) {
    const auto at = [&](size_t row) HWY_ATTR {
      return hn::Mul(hn::LoadU(d, panel + row * width + column), hn::Set(d, row_factors[row]));
    };
    FloatVector largest = hn::Set(d, kLeastMagnitude);
    for (size_t row = 0; row < rows; ++row) largest = hn::Max(largest, hn::Abs(at(row)));
    const FloatVector inverse = hn::Div(hn::Set(d, 1), largest);
    FloatVector squares = hn::Zero(d);
    for (size_t row = 0; row < rows; ++row) {
      const FloatVector share = hn::Mul(at(row), inverse);
      squares = hn::MulAdd(share, share, squares);
    }
    if (!hn::AllTrue(d, hn::IsFinite(squares))) return false;
    const FloatVector factor =
        int16_factor(largest, squares, pairs_int16() ? kLargestPairedWeight : kLargestInt16);
    hn::StoreU(hn::Div(hn::Set(d, 1), factor), d, target.scales + column);
    for (size_t row = 0; row < rows; row += 2) {
      store_pair(nearest_to(at(row), factor), nearest_to(at(row + 1), factor),
                 words + row / 2 * width + column);
    }
    const auto word = [&](size_t row) HWY_ATTR {
      return hn::BitCast(Ints(), hn::LoadU(d, words + row * width + column));
    };
    IntVector sum = hn::Zero(Ints());
    for (size_t row = 0; row + 3 <= rows / 2 && pairs_int16(); row += 3)
      sum = pair_dot<false>(sum, word(row), word(row + 1));
    hn::StoreU(hn::BitCast(d, hn::Neg(sum)), d, target.corrections + column);
  }
  return true;
}

bool narrow(PanelFormat format, bool exact, const float* panel, size_t rows, size_t width,
            float* words) {
  using enum PanelFormat;
  if (format == bfloat16) return narrow_to<bfloat16>(true, panel, rows, width, words);
  return kConvertsFloat16 && narrow_to<float16>(exact, panel, rows, width, words);
}

// Arm, whose dot products are the signed ones, has no such instruction for int16.
bool gains_by_int16() { return !dot_is_signed() && (HWY_TARGET > HWY_AVX3 || has_native_dot()); }

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

bool narrow_to_floats(PanelFormat format, bool exact, const float* panel, size_t rows, size_t width,
                      float* words) {
  return ONNXRUN_DISPATCH(narrow)(format, exact, panel, rows, width, words);
}

void measure_rows(const float* panel, size_t rows, size_t width, float* sums) {
  ONNXRUN_DISPATCH(measure_panel)(panel, rows, width, sums);
}

bool narrow_to_integers(const float* panel, size_t rows, size_t width,
                        const IntegerStretch& target) {
  return ONNXRUN_DISPATCH(round_panel)(panel, rows, width, target);
}

bool is_int16_faster() { return ONNXRUN_DISPATCH(gains_by_int16)(); }

}  // namespace onnxrun
#endif
