// Products of floats in 16-bit integers, of which x86 multiplies twice as many at a time. Each
// stretch of a row of A is scaled and rounded on the way in, as the columns of B were when packed,
// and the sums over a stretch are exact.

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/kernels/gemm/narrow.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/system.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/gemm/int16.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/gemm/narrow-inl.hpp"
#include "ops/kernels/gemm/output-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

constexpr size_t kTileRows = 6;

// A stretch of some rows of A, in words of two numbers.
struct RoundedRows {
  RoundedRows(float* scratch, size_t rows, size_t stretch, size_t index)
      : stride(round_up(stretch / 2, kFloatLanes)),
        words(scratch + index * round_up(rows, kFloatLanes) * (stride + 1)),
        scales(words + rows * stride) {}

  size_t stride;
  float* words;
  /// What each row is to be multiplied by.
  float* scales;
};

// An infinity becomes 1 at an infinite scale, and so keeps its sign in the products.
HWY_NOINLINE float round_non_finite(const float* a, size_t count, int16_t* target) {
  float scale = std::numeric_limits<float>::infinity();
  for (size_t k = 0; k < count; ++k) {
    target[k] = std::isinf(a[k]) ? (a[k] > 0 ? 1 : -1) : 0;
    if (std::isnan(a[k])) scale = a[k];
  }
  return scale;
}

// For numbers whose own squares overflow or vanish.
HWY_NOINLINE float squares_over(float largest, const float* a, size_t count) {
  float sum = 0;
  for (size_t k = 0; k < count; ++k) sum += (a[k] / largest) * (a[k] / largest);
  return sum;
}

// A vector's worth of rows goes at a time, so that they share the divisions and the square root.
void round_rows(const float* a, size_t a_stride, size_t rows, size_t count,
                const RoundedRows& target) {
  const Floats d;
  const hn::Rebind<int16_t, Floats> shorts;
  for (size_t first = 0; first < rows; first += kFloatLanes) {
    const size_t group = std::min(kFloatLanes, rows - first);
    HWY_ALIGN float largest[kFloatLanes] = {};
    HWY_ALIGN float squares[kFloatLanes] = {};
    for (size_t r = 0; r < group; ++r) {
      const float* row = a + (first + r) * a_stride;
      // As integers, NaNs are the largest magnitudes.
      IntVector top = hn::Zero(Ints());
      FloatVector sum = hn::Zero(d);
      for_each_vector(count, [&](size_t k, auto lanes) HWY_ATTR {
        const FloatVector x = lanes.load(row + k);
        top = hn::Max(top, hn::BitCast(Ints(), hn::Abs(x)));
        sum = hn::MulAdd(x, x, sum);
      });
      largest[r] = hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(Ints(), top)));
      const bool is_usual = largest[r] == 0 || (largest[r] > 1e-15F && largest[r] < 1e15F);
      largest[r] = std::max(largest[r], is_usual ? 1e-15F : kLeastMagnitude);
      squares[r] = is_usual ? hn::GetLane(hn::SumOfLanes(d, sum)) / (largest[r] * largest[r])
                            : squares_over(largest[r], row, count);
    }
    HWY_ALIGN float factors[kFloatLanes];
    hn::Store(int16_factor(hn::Load(d, largest), hn::Load(d, squares)), d, factors);
    hn::StoreU(hn::Div(hn::Set(d, 1), hn::Load(d, factors)), d, target.scales + first);
    for (size_t r = 0; r < group; ++r) {
      const float* row = a + (first + r) * a_stride;
      auto* rounded = reinterpret_cast<int16_t*>(target.words + (first + r) * target.stride);
      if (!std::isfinite(largest[r])) {
        target.scales[first + r] = round_non_finite(row, count, rounded);
        continue;
      }
      const FloatVector factor = hn::Set(d, factors[r]);
      for_each_vector(count, [&](size_t k, auto lanes) HWY_ATTR {
        const IntVector whole = hn::NearestInt(hn::Mul(lanes.load(row + k), factor));
        hn::StoreU(hn::DemoteTo(shorts, whole), shorts, rounded + k);
      });
    }
  }
}

// A stretch of the depth of one panel, to be multiplied by the rows.
struct Sweep {
  RoundedRows a;
  size_t pairs;
  const float* b;
  const float* b_scales;
  PanelOutput output;
  /// The next stretch or panel, which the tiles fetch between them: so many words with each step.
  const float* ahead;
  size_t fetch_step;
};

template <size_t kRows, size_t kVectors, bool kNative>
HWY_FLATTEN void multiply_tiles(Sweep& sweep, size_t first_row, size_t last_row) {
  const Floats d;
  for (size_t row = first_row; row < last_row; row += kRows) {
    IntVector sums[kRows][kVectors];
    const float* a[kRows];
    ONNXRUN_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
      a[r] = sweep.a.words + (row + r) * sweep.a.stride;
      ONNXRUN_UNROLLED
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Ints());
    }
    const float* b = sweep.b;
    const float* ahead = sweep.ahead;
    const size_t step = sweep.fetch_step;
    for (size_t k = 0, pairs = sweep.pairs; k < pairs;
         ++k, b += kVectors * kFloatLanes, ahead += step) {
      if constexpr (kRows > 1) fetch_share<kVectors>(ahead, step);
      IntVector right[kVectors];
      ONNXRUN_UNROLLED
      for (size_t v = 0; v < kVectors; ++v)
        right[v] = hn::BitCast(Ints(), hn::LoadU(d, b + v * kFloatLanes));
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        const IntVector left = broadcast_word(a[r] + k);
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kVectors; ++v)
          sums[r][v] = pair_dot<kNative>(sums[r][v], left, right[v]);
      }
    }
    sweep.ahead = ahead;

    FloatVector results[kRows][kVectors];
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      const FloatVector bias = sweep.output.load_bias<kVectors>(v);
      const FloatVector column_scale = hn::LoadU(d, sweep.b_scales + v * kFloatLanes);
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        const FloatVector scaled = hn::Mul(hn::ConvertTo(d, sums[r][v]), column_scale);
        results[r][v] = hn::MulAdd(scaled, hn::Set(d, sweep.a.scales[row + r]), bias);
      }
    }
    sweep.output.store(row, results);
  }
}

template <size_t kVectors, bool kNative>
void sweep_rows(Sweep& sweep, size_t rows) {
  const size_t whole = rows / kTileRows * kTileRows;
  sweep.fetch_step =
      ceil_div(kVectors * kFloatLanes, std::max<size_t>(rows / kTileRows + (rows - whole) / 2, 1));
  multiply_tiles<kTileRows, kVectors, kNative>(sweep, 0, whole);
  multiply_tiles<2, kVectors, kNative>(sweep, whole, rows - rows % 2);
  multiply_tiles<1, kVectors, kNative>(sweep, rows - rows % 2, rows);
}

// By vectors - 1. On AVX-512, int16 is chosen only with the instruction.
template <bool kNative, size_t... kIndex>
constexpr auto sweeps(std::index_sequence<kIndex...> /*vectors*/) {
  constexpr bool kHasIt = HWY_TARGET <= HWY_AVX3 || (kNative && kMayHaveNativeDot);
  return std::array{&sweep_rows<kIndex + 1, kHasIt>...};
}

void multiply_band(const Product& whole, const Block& band, size_t thread, float* scratch) {
  constexpr auto kVectors = std::make_index_sequence<kPanelVectors>();
  const auto sweep_by_width = has_native_dot() ? sweeps<true>(kVectors) : sweeps<false>(kVectors);
  Product product = whole;
  product.c += band.row * product.c_stride;
  if (product.addend) product.addend += band.row * product.addend_stride;
  const PackedMatrix& b = product.b;
  const size_t stretch = stretch_of(b.depth);
  for (size_t k = 0; k < b.depth; k += stretch) {
    round_rows(product.a + band.row * product.a_stride + k, product.a_stride, band.rows,
               std::min(stretch, b.depth - k), {scratch, band.rows, stretch, k / stretch});
  }

  // What is finished is handed over before it leaves the second-level cache.
  constexpr size_t kFinishedFloats = 64 << 10;
  const size_t end = band.column + band.columns;
  for (size_t column = band.column, unfinished = column; column < end;) {
    const size_t width = std::min(kPanelWidth, end - column);
    const size_t vectors = ceil_div(width, kFloatLanes);
    PanelOutput output(product, column, width);
    const float* panel = b.slice(column, width).data;
    for (size_t k = 0; k < b.depth; k += stretch, output.accumulate()) {
      const size_t pairs = std::min(stretch, b.depth - k) / 2;
      if (k + stretch >= b.depth) output.finish(product);
      const size_t words = pairs * vectors * kFloatLanes;
      Sweep sweep{{scratch, band.rows, stretch, k / stretch},
                  pairs,
                  panel,
                  b.scales(k / stretch) + column,
                  output,
                  panel + words,
                  0};
      sweep_by_width[vectors - 1](sweep, band.rows);
      panel += words;
    }
    column += width;
    if (column < end && (column - unfinished) * band.rows < kFinishedFloats) continue;
    if (product.finish)
      product.finish({band.row, band.rows, unfinished, column - unfinished}, thread);
    unfinished = column;
    check_interruption();
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

constexpr size_t kRowGroup = 6;

// The rows that are rounded at a time. As for floats, a small B stays in the second-level cache
// while a few rows at a time stream by, and a large one streams by as many rows as that holds.
size_t most_band_rows(const PackedMatrix& b) {
  const size_t resident = level2_cache_bytes() / sizeof(int16_t) * 3 / 8;
  const size_t rows =
      b.depth * b.columns <= resident ? (32 << 10) / (b.columns + b.depth) : resident / b.depth;
  return round_up(std::clamp<size_t>(rows, b.depth * b.columns <= resident ? 48 : 192, 384),
                  kRowGroup);
}

}  // namespace

size_t int16_scratch_floats(const PackedMatrix& b, size_t rows) {
  const size_t stretch = stretch_of(b.depth);
  const size_t lanes = float_lanes();
  const size_t band = round_up(std::min(round_up(rows, kRowGroup), most_band_rows(b)), lanes);
  return round_up(ceil_div(b.depth, stretch) * band * (round_up(stretch / 2, lanes) + 1),
                  kMaxPanelWidth);
}

void multiply_int16(const Product& product, ThreadPool& pool) {
  // In multiply-adds: about four microseconds. A row or two take as long as eight, to read B.
  constexpr size_t kTask = 800'000;
  const PackedMatrix& b = product.b;
  const uint64_t work = std::max<uint64_t>(product.rows, 8) * b.depth * b.columns;
  const size_t threads = work < 2 * kTask ? 1 : pool.threads();
  const size_t groups = ceil_div(product.rows, kRowGroup);
  const size_t panel = panel_width();
  const size_t panels = ceil_div(b.columns, panel);
  // Each part of a band rounds its rows again, so there are only as many as keep the threads busy.
  const size_t down = ceil_div(product.rows, most_band_rows(b));
  const size_t wanted = threads == 1 ? 1 : threads * (product.rows > 4 * kRowGroup ? 1 : 4);
  const size_t across = down % wanted == 0 || down > 4 * wanted ? 1 : std::min(panels, wanted);
  const size_t share = int16_scratch_floats(b, product.rows);
  const auto multiply_part = [&](size_t index, size_t thread) {
    const auto row = [&](size_t part) {
      return std::min(product.rows, groups * part / down * kRowGroup);
    };
    const auto column = [&](size_t part) {
      return std::min(b.columns, panels * part / across * panel);
    };
    const size_t i = index / across;
    const size_t j = index % across;
    const Block band{row(i), row(i + 1) - row(i), column(j), column(j + 1) - column(j)};
    ONNXRUN_DISPATCH(multiply_band)(product, band, thread, product.scratch + thread * share);
  };
  if (threads > 1) return pool.for_each(down * across, multiply_part);
  for (size_t index = 0; index < down; ++index) multiply_part(index, 0);
}

}  // namespace onnxrun
#endif
