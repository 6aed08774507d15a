#include "ops/kernels/conv/stencil.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "ops/kernels/conv/lines.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/stencil.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Kind = Stencil::Kind;

constexpr int64_t kPixels = Stencil::kPixels;

// Up to kPixels pixels of an output line.
struct Tile {
  const Stencil& stencil;
  const ConvOperands& operands;
  std::span<const SourceLine> lines;
  size_t pixel;
  int64_t pixels;
  // The input column of the first pixel's first tap, and the taps that reach the input.
  int64_t column;
  Interval taps;
  float divisors[kPixels];
};

// Folds kTaps adjacent taps of a line into the sums. `column` may lie outside it if kChecked.
template <Kind kKind, int64_t kTaps, int64_t kStride, bool kChecked>
HWY_INLINE void fold_taps(const float* line, int64_t column, int64_t width, int64_t stride,
                          int64_t channels, size_t lanes, const FloatVector* weights,
                          FloatVector* sums) {
  const FloatVector padding =
      hn::Set(Floats(), kKind == Kind::maximum ? -std::numeric_limits<float>::infinity() : 0);
  const int64_t step = kTaps == 1 ? stride : 1;
  int64_t at = column * channels;
  ONNXRUN_UNROLLED
  for (int64_t i = 0; i < (kPixels - 1) * kStride + kTaps; ++i, at += step * channels) {
    const bool inside = !kChecked || static_cast<uint64_t>(at) < width * channels;
    const FloatVector x = inside ? load_up_to(line + at, lanes) : padding;
    ONNXRUN_UNROLLED
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const int64_t pixel = (i - tap) / kStride;
      if (i < tap || (i - tap) % kStride != 0 || pixel >= kPixels) continue;
      FloatVector& sum = sums[pixel];
      if constexpr (kKind == Kind::weighted) {
        sum = hn::MulAdd(x, weights[tap], sum);
      } else {
        sum = kKind == Kind::maximum ? hn::Max(x, sum) : hn::Add(x, sum);
      }
    }
  }
}

// With one tap, this serves any kernel, stride and dilation by repeating that tap.
template <Kind kKind, int64_t kTaps, int64_t kStride>
void compute_tile(const Tile& tile) {
  const Floats d;
  const Window& window = tile.stencil.window;
  const ConvOperands& operands = tile.operands;
  const int64_t channels = tile.stencil.channels;
  const int64_t width = window.input.back();
  const int64_t stride = window.strides.back();
  const int64_t dilation = window.dilations.back();
  const int64_t line_taps = window.kernel.back();
  const int64_t all_taps = kKind == Kind::weighted ? tile.stencil.taps : 0;
  const int64_t column = tile.column;
  const int64_t pixels = tile.pixels;
  const bool interior =
      kTaps > 1 && column >= 0 && column + (kPixels - 1) * kStride + kTaps <= width;
  const Interval taps = kTaps == 1 ? tile.taps : Interval{0, 1};
  const FloatVector low = hn::Set(d, operands.clamp.low);
  const FloatVector high = hn::Set(d, operands.clamp.high);
  const size_t y_stride = operands.y_stride;

  for (size_t channel = 0; channel < channels; channel += kFloatLanes) {
    const size_t lanes = std::min<size_t>(kFloatLanes, channels - channel);
    const size_t panel = channel / kPanelWidth * kPanelWidth;
    const size_t panel_width = std::min(kPanelWidth, round_up(channels - panel, kFloatLanes));
    FloatVector start = hn::Zero(d);
    if (kKind == Kind::maximum) start = hn::Set(d, -std::numeric_limits<float>::infinity());
    if (kKind == Kind::weighted && operands.bias)
      start = load_up_to(operands.bias + channel, lanes);
    FloatVector sums[kPixels];
    ONNXRUN_UNROLLED
    for (FloatVector& sum : sums) sum = start;

    for (const SourceLine& source : tile.lines) {
      const float* line = operands.x + source.line * width * channels + channel;
      for (int64_t tap = taps.first; tap < taps.last; ++tap) {
        FloatVector weights[kTaps];
        if constexpr (kKind == Kind::weighted) {
          const float* filter = operands.weights + panel * all_taps + (channel - panel) +
                                (source.tap * line_taps + tap) * panel_width;
          ONNXRUN_UNROLLED
          for (int64_t i = 0; i < kTaps; ++i) weights[i] = hn::LoadU(d, filter + i * panel_width);
        }
        if (interior && (HWY_TARGET <= HWY_AVX3 || lanes == kFloatLanes)) {
          fold_taps<kKind, kTaps, kStride, false>(line, column, width, stride, channels,
                                                  HWY_TARGET <= HWY_AVX3 ? lanes : kFloatLanes,
                                                  weights, sums);
        } else {
          fold_taps<kKind, kTaps, kStride, true>(line, column + tap * dilation, width, stride,
                                                 channels, lanes, weights, sums);
        }
      }
    }

    float* y = operands.y + tile.pixel * y_stride + channel;
    const float* addend = operands.addend;
    ONNXRUN_UNROLLED
    for (int64_t pixel = 0; pixel < kPixels; ++pixel, y += y_stride) {
      if (pixel == pixels) break;
      FloatVector result = sums[pixel];
      if constexpr (kKind == Kind::weighted) {
        const size_t at = (tile.pixel + pixel) * channels + channel;
        if (addend) result = hn::Add(result, load_up_to(addend + at, lanes));
        result = clamped(result, low, high);
      } else if constexpr (kKind != Kind::maximum) {
        result = hn::Div(result, hn::Set(d, tile.divisors[pixel]));
      }
      store_up_to(result, y, lanes);
    }
  }
}

using TileKernel = void (*)(const Tile&);

TileKernel choose_kernel(Kind kind, const Window& window) {
  // The oldest targets are not worth their size.
  constexpr bool kSpecialised = HWY_TARGET <= HWY_AVX2 || !HWY_ARCH_X86;
  if constexpr (kSpecialised) {
    const auto is = [&](int64_t taps, int64_t stride) {
      return window.kernel.back() == taps && window.strides.back() == stride &&
             window.dilations.back() == 1;
    };
    if (kind == Kind::weighted) {
      if (is(3, 1)) return compute_tile<Kind::weighted, 3, 1>;
      if (is(3, 2)) return compute_tile<Kind::weighted, 3, 2>;
      if (is(5, 1)) return compute_tile<Kind::weighted, 5, 1>;
      if (is(7, 1)) return compute_tile<Kind::weighted, 7, 1>;
    } else if (kind == Kind::maximum) {
      if (is(3, 1)) return compute_tile<Kind::maximum, 3, 1>;
      if (is(3, 2)) return compute_tile<Kind::maximum, 3, 2>;
    }
  }
  if (kind == Kind::weighted) return compute_tile<Kind::weighted, 1, 1>;
  if (kind == Kind::maximum) return compute_tile<Kind::maximum, 1, 1>;
  return compute_tile<Kind::mean, 1, 1>;
}

// Computes tiles [first, last), which are numbered row-major over the lines.
void compute_tiles(const Stencil& stencil, const ConvOperands& operands, size_t first, size_t last,
                   SourceLine* lines, size_t thread) {
  const Window& window = stencil.window;
  const size_t inner = window.rank() - 1;
  const int64_t width = window.output[inner];
  const size_t tiles_per_line = ceil_div(width, kPixels);
  const bool count_pads = stencil.kind == Kind::padded_mean;
  const bool is_mean = stencil.kind == Kind::mean || count_pads;
  const TileKernel kernel = choose_kernel(stencil.kind, window);
  Tile tile{stencil, operands};
  size_t index = first;
  for (size_t line = first / tiles_per_line; index < last; ++line) {
    tile.lines = {lines, source_lines(window, line, lines)};
    const double outer_taps = is_mean ? counted_outer_taps(window, line, count_pads) : 0;
    const int64_t begin = (index - line * tiles_per_line) * kPixels;
    int64_t x = begin;
    for (; x < width && index < last; x += tile.pixels, ++index) {
      tile.pixel = line * width + x;
      tile.pixels = std::min(kPixels, width - x);
      tile.column = window.source(inner, x);
      tile.taps = {window.taps_inside(inner, x + tile.pixels - 1).first,
                   window.taps_inside(inner, x).last};
      for (int64_t pixel = 0; is_mean && pixel < tile.pixels; ++pixel) {
        tile.divisors[pixel] = outer_taps * counted_taps(window, inner, x + pixel, count_pads);
      }
      kernel(tile);
    }
    if (operands.finish) {
      operands.finish({line * width + begin, static_cast<size_t>(x - begin), 0, stencil.channels},
                      thread);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

Stencil::Stencil(Kind kind, size_t batch, size_t channels, const Window& window)
    : kind(kind),
      batch(batch),
      channels(channels),
      taps(kind == Kind::weighted ? window.kernel.elements() : 0),
      window(window) {}

size_t Stencil::scratch_bytes(size_t threads) const {
  return threads * round_up(max_source_lines(window) * sizeof(SourceLine), kAlignment);
}

void Stencil::run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const {
  constexpr double kNanosecondsPerTap = 0.012;
  const size_t lines = batch * window.output.elements(0, window.rank() - 1);
  const size_t tiles = lines * ceil_div(window.output.back(), kPixels);
  const double work = static_cast<double>(max_source_lines(window)) * window.kernel.back() *
                      kPixels * std::max<size_t>(channels, 16);
  const size_t share = scratch_bytes(1);
  pool.for_ranges(tiles, work * kNanosecondsPerTap, [&](size_t first, size_t last, size_t thread) {
    auto* list = reinterpret_cast<SourceLine*>(scratch + thread * share);
    ONNXRUN_DISPATCH(compute_tiles)(*this, operands, first, last, list, thread);
  });
}

}  // namespace onnxrun
#endif
