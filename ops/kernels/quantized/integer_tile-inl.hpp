// The register tile of integer products, and what turns its sums into results. Included once for
// each instruction set.
#if defined(ONNXRUN_INTEGER_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_INTEGER_TILE_INL
#undef ONNXRUN_INTEGER_TILE_INL
#else
#define ONNXRUN_INTEGER_TILE_INL
#endif

#include <algorithm>
#include <span>

#include "ops/kernels/quantized/integer_gemm.hpp"
#include "ops/kernels/quantized/integer_panel-inl.hpp"
#include "ops/kernels/simd/register_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// Sums go from the registers through memory. Turning one tile's into results then overlaps with
/// the start of the next tile, which uses other units of the CPU.
using TileSums = int32_t[kIntegerTileRows][kPanelWidth];

template <class D>
HWY_INLINE hn::Vec<D> load_columns(D d, PerColumn<hn::TFromD<D>> from, size_t column,
                                   size_t count) {
  if (from.values == nullptr) return hn::Zero(d);
  return from.varies ? load_up_to(d, from.values + column, count) : hn::Set(d, *from.values);
}

/// Turns the sums of columns [column, column + width) into results.
class SumWriter {
 public:
  HWY_NOINLINE SumWriter(const Requantization& how, size_t column, size_t width, std::byte* c,
                         size_t stride)
      : how_(how),
        width_(width),
        c_(c + column * how.result_size()),
        stride_(stride * how.result_size()) {
    const Floats d;
    const FloatVector step =
        hn::Set(d, how.result == Requantization::Result::quantized ? how.c.scale : 1);
    for (size_t i = 0; i < kPanelWidth; i += kFloatLanes) {
      const size_t n = width - std::min(width, i);
      const size_t at = column + std::min(width, i);
      const FloatVector scale =
          hn::Mul(hn::Set(d, how.a.scale), load_columns(d, how.b_scale, at, n));
      hn::Store(hn::Div(scale, step), d, scales_ + i);
      hn::Store(hn::Div(load_columns(d, how.real_bias, at, n), step), d, biases_ + i);
    }
  }

  HWY_NOINLINE void operator()(const int32_t (*sums)[kPanelWidth], size_t first,
                               size_t rows) const {
    const Floats d;
    const size_t width = width_;
    const size_t stride = stride_;
    std::byte* c = c_ + first * stride;
    const auto real = [&](size_t i)
                          HWY_ATTR { return hn::ConvertTo(d, hn::Load(Ints(), *sums + i)); };
    if (how_.result == Requantization::Result::quantized) {
      const QuantizedWriter write(how_.c);
      const auto steps = [&](size_t i) HWY_ATTR {
        return hn::MulAdd(real(i), hn::Load(d, scales_ + i), hn::Load(d, biases_ + i));
      };
      for (; rows > 0; --rows, ++sums, c += stride) {
        ONNXRUN_UNROLLED
        for (size_t i = 0; i < kPanelWidth; i += 2 * kFloatLanes) {
          if (i < width)
            write(steps(i), steps(i + kFloatLanes), reinterpret_cast<uint8_t*>(c) + i, width - i);
        }
      }
      return;
    }
    const bool scales = how_.result == Requantization::Result::float32;
    for (; rows > 0; --rows, ++sums, c += stride) {
      for_each_vector(width, [&](size_t i, auto lanes) HWY_ATTR {
        lanes.store(
            scales ? hn::Add(hn::Mul(real(i), hn::Load(d, scales_ + i)), hn::Load(d, biases_ + i))
                   : hn::BitCast(d, hn::Load(Ints(), *sums + i)),
            reinterpret_cast<float*>(c) + i);
      });
    }
  }

 private:
  HWY_ALIGN float scales_[kPanelWidth];
  HWY_ALIGN float biases_[kPanelWidth];
  const Requantization& how_;
  size_t width_;
  std::byte* c_;
  size_t stride_;
};

/// A panel of B, and rows of A to multiply it by.
struct IntegerSweep {
  const uint8_t* a;
  size_t a_stride;
  std::span<const Step> steps;
  std::span<const Spill> spills;
  /// What each column's sum starts from.
  const int32_t* start;
  /// The part of the next panel that is still to be fetched.
  std::span<const std::byte> upcoming;
};

/// Each word of A and of the steps holds four bytes, or two int16. Returns kRows.
template <bool kNative, size_t kRows, size_t kVectors, class Factor = int8_t>
HWY_FLATTEN HWY_NOINLINE size_t multiply_integer_tile(IntegerSweep& sweep, TileSums& results) {
  const Ints d;
  RegisterTile<int32_t, kRows, kVectors> tile;
  tile.each([&](IntVector& sum, int, int64_t column)
                HWY_ATTR { sum = hn::Load(d, sweep.start + column); });
  const uint8_t* a[kRows];
  ONNXRUN_UNROLLED
  for (size_t r = 0; r < kRows; ++r) a[r] = sweep.a + r * sweep.a_stride;
  const auto add = [&](const Step& step, size_t depth) HWY_ATTR __attribute__((always_inline)) {
    tile.add_step([&](int r) { return word_at(a[r] + depth); },
                  [&](int v) HWY_ATTR { return hn::LoadU(d, step.words + v * kFloatLanes); },
                  [](IntVector x, IntVector weights, IntVector sum) HWY_ATTR {
                    return sizeof(Factor) == 1 ? dot<kNative>(sum, x, weights)
                                               : pair_dot<kNative>(sum, x, weights);
                  });
  };
  // Each step also fetches a line of the next panel, so that memory works during the arithmetic.
  const size_t lines = std::min(sweep.steps.size(), sweep.upcoming.size() / kAlignment);
  const std::byte* ahead = sweep.upcoming.data();
  const size_t ahead_step = lines > 0 ? kAlignment : 0;
  size_t depth = 0;
  for (const Step& step : sweep.steps) {
    __builtin_prefetch(ahead, 0, 2);
    ahead += ahead_step;
    add(step, depth);
    depth += kStepDepth;
  }
  if constexpr (kDotMaySaturate && !kNative && sizeof(Factor) == 1) {
    for (const Spill& spill : sweep.spills) add(spill.step, spill.depth);
  }
  tile.each([&](IntVector& sum, int row, int64_t column)
                HWY_ATTR { hn::Store(sum, d, results[row] + column); });
  sweep.a += kRows * sweep.a_stride;
  sweep.upcoming = sweep.upcoming.subspan(lines * kAlignment);
  return kRows;
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
