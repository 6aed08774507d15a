#include "ops/kernels/conv/stencil.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/narrow_stencil.hpp"
#include "runtime/base/system.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/stencil.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using Kind = Stencil::Kind;

constexpr int64_t kPixels = Stencil::kPixels;
// With 32 registers there is room for twice the sums, which halves the loads of weights.
constexpr int64_t kWidePixels = kHas32Registers ? 14 : kPixels;

// A stretch of an output line: up to kWidePixels pixels, unless it is swept.
struct Tile {
  const Stencil& stencil;
  const ConvOperands& operands;
  // Whether the input is too large to be in cache. The loads of a sweep lie too far apart for the
  // CPU to fetch ahead by itself.
  bool is_in_memory;
  std::span<const SourceLine> lines;
  size_t pixel;
  int64_t pixels;
  // The input column of the first pixel's first tap, and the taps that reach the input.
  int64_t column;
  Interval taps;
  float divisors[kPixels];
};

template <Kind kKind, class Lanes>
HWY_INLINE FloatVector start_of(const ConvOperands& operands, size_t channel, Lanes lanes) {
  if (kKind == Kind::maximum) return hn::Set(Floats(), -std::numeric_limits<float>::infinity());
  return operands.bias ? lanes.load(operands.bias + channel) : hn::Zero(Floats());
}

template <Kind kKind>
HWY_INLINE FloatVector fold(FloatVector x, const FloatVector* weight, FloatVector sum) {
  if constexpr (kKind == Kind::weighted) return hn::MulAdd(x, *weight, sum);
  return kKind == Kind::maximum ? hn::Max(x, sum) : hn::Add(x, sum);
}

template <size_t kTaps>
HWY_INLINE void load_weights(const Tile& tile, size_t channel, size_t tap, FloatVector* weights) {
  const size_t panel = channel / kPanelWidth * kPanelWidth;
  const size_t width = std::min(kPanelWidth, round_up(tile.stencil.channels - panel, kFloatLanes));
  const float* filter = tile.operands.weights + panel * tile.stencil.taps + (channel - panel);
  ONNXRUN_UNROLLED
  for (size_t i = 0; i < kTaps; ++i) weights[i] = hn::LoadU(Floats(), filter + (tap + i) * width);
}

// Folds kTaps adjacent taps of a line into the sums. What lies outside the line is padding.
// Neighbouring pixels start kStride loads apart.
template <Kind kKind, int64_t kTaps, int64_t kStride, int64_t kSums, class Lanes>
HWY_INLINE void fold_taps(const float* line, uint64_t line_size, int64_t at, int64_t step,
                          Lanes lanes, const FloatVector* weights, FloatVector (&sums)[kSums]) {
  ONNXRUN_UNROLLED
  for (int64_t i = 0; i < (kSums - 1) * kStride + kTaps; ++i, at += step) {
    if (HWY_UNLIKELY(static_cast<uint64_t>(at) >= line_size)) continue;
    const FloatVector x = lanes.load(line + at);
    ONNXRUN_UNROLLED
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const int64_t pixel = (i - tap) / kStride;
      if (i >= tap && (i - tap) % kStride == 0 && pixel < kSums)
        sums[pixel] = fold<kKind>(x, weights + tap, sums[pixel]);
    }
  }
}

// With one tap, this serves any kernel, stride and dilation by repeating that tap.
template <Kind kKind, int64_t kTaps, int64_t kStride = 1, int64_t kSums = kPixels>
HWY_FLATTEN void compute_tile(const Tile& tile) {
  const Floats d;
  const Window& window = tile.stencil.window;
  const ConvOperands& operands = tile.operands;
  const int64_t channels = tile.stencil.channels;
  const int64_t line_size = window.input.back() * channels;
  const int64_t step = kTaps == 1 ? window.strides.back() * channels : channels;
  const int64_t dilation = window.dilations.back();
  const int64_t line_taps = window.kernel.back();
  const int64_t pixels = tile.pixels;
  const Interval taps = kTaps == 1 ? tile.taps : Interval{0, 1};
  const FloatVector low = hn::Set(d, operands.clamp.low);
  const FloatVector high = hn::Set(d, operands.clamp.high);
  const size_t y_stride = operands.y_stride;

  for_each_vector(channels, [&](size_t channel, auto lanes) HWY_ATTR {
    const FloatVector start = start_of<kKind>(operands, channel, lanes);
    FloatVector sums[kSums];
    ONNXRUN_UNROLLED
    for (FloatVector& sum : sums) sum = start;
    for (const SourceLine& source : tile.lines) {
      const float* line = operands.x + source.line * line_size + channel;
      for (int64_t tap = taps.first; tap < taps.last; ++tap) {
        FloatVector weights[kTaps];
        if constexpr (kKind == Kind::weighted)
          load_weights<kTaps>(tile, channel, source.tap * line_taps + tap, weights);
        fold_taps<kKind, kTaps, kStride>(line, line_size, (tile.column + tap * dilation) * channels,
                                         step, lanes, weights, sums);
      }
    }

    float* y = operands.y + tile.pixel * y_stride + channel;
    const float* addend = operands.addend;
    ONNXRUN_UNROLLED
    for (int64_t pixel = 0; pixel < kSums; ++pixel, y += y_stride) {
      if (pixel == pixels) break;
      FloatVector result = sums[pixel];
      if constexpr (kKind == Kind::weighted) {
        if (addend)
          result = hn::Add(result, lanes.load(addend + (tile.pixel + pixel) * channels + channel));
        result = clamped(result, low, high);
      } else if constexpr (kKind != Kind::maximum) {
        result = hn::Div(result, hn::Set(d, tile.divisors[pixel]));
      }
      lanes.store(result, y);
    }
  });
}

// One vector of channels along a stretch of a line, for the commonest windows: three taps wide and
// at most three high. The weights stay in registers, and each input is loaded once.
template <Kind kKind, size_t kLines, int64_t kStride, class Lanes>
HWY_INLINE void sweep_channels(const Tile& tile, size_t channel, Lanes lanes) {
  const Floats d;
  const ConvOperands& operands = tile.operands;
  const int64_t channels = tile.stencil.channels;
  const uint64_t line_size = tile.stencil.window.input.back() * channels;
  const float* lines[kLines];
  FloatVector weights[kLines][3];
  ONNXRUN_UNROLLED
  for (size_t i = 0; i < kLines; ++i) {
    lines[i] = operands.x + tile.lines[i].line * line_size + channel;
    if constexpr (kKind == Kind::weighted)
      load_weights<3>(tile, channel, tile.lines[i].tap * 3, weights[i]);
  }
  const FloatVector start = start_of<kKind>(operands, channel, lanes);
  const bool fetches = tile.is_in_memory;
  int64_t at = tile.column * channels;
  // Folds the next column into each of `sums`, as the taps from `first` on, kStride apart.
  const auto fold_column = [&](int64_t first, auto&... sums) HWY_ATTR {
    if (HWY_LIKELY(static_cast<uint64_t>(at) < line_size)) {
      if (HWY_UNLIKELY(fetches)) {
        // What the next output line is the first to read.
        ONNXRUN_UNROLLED
        for (size_t i = kLines - std::min<size_t>(kStride, kLines); i < kLines; ++i)
          __builtin_prefetch(lines[i] + at + kStride * line_size, 0, 2);
      }
      ONNXRUN_UNROLLED
      for (size_t i = 0; i < kLines; ++i) {
        const FloatVector x = lanes.load(lines[i] + at);
        int64_t tap = first - kStride;
        ((sums = fold<kKind>(x, weights[i] + (tap += kStride), sums)), ...);
      }
    }
    at += channels;
  };

  const FloatVector low = hn::Set(d, operands.clamp.low);
  const FloatVector high = hn::Set(d, operands.clamp.high);
  const size_t y_stride = operands.y_stride;
  float* y = operands.y + tile.pixel * y_stride + channel;
  const float* addend =
      operands.addend ? operands.addend + tile.pixel * channels + channel : nullptr;
  FloatVector sum = start;
  FloatVector next = start;
  fold_column(0, sum);
  if constexpr (kStride == 1) fold_column(0, next, sum);
  for (int64_t left = tile.pixels; left > 0; --left, y += y_stride) {
    FloatVector newest = start;
    if constexpr (kStride == 1) {
      fold_column(0, newest, next, sum);
    } else {
      fold_column(1, sum);
      fold_column(0, newest, sum);
    }
    if (addend) sum = hn::Add(sum, lanes.load(std::exchange(addend, addend + channels)));
    lanes.store(kKind == Kind::weighted ? clamped(sum, low, high) : sum, y);
    sum = kStride == 1 ? next : newest;
    next = newest;
  }
}

template <Kind kKind, size_t kLines, int64_t kStride>
HWY_FLATTEN void sweep(const Tile& tile) {
  for_each_vector(tile.stencil.channels, [&](size_t channel, auto lanes) HWY_ATTR {
    sweep_channels<kKind, kLines, kStride>(tile, channel, lanes);
  });
}

using TileKernel = void (*)(const Tile&);

// The oldest targets are not worth the size of the specialised kernels.
constexpr bool kSpecialised = HWY_TARGET <= HWY_AVX2 || !HWY_ARCH_X86;

template <Kind kKind>
TileKernel choose_sweep(const Window& window, size_t lines) {
  if constexpr (kSpecialised) {
    static constexpr TileKernel kSweeps[2][3] = {
        {sweep<kKind, 1, 1>, sweep<kKind, 2, 1>, sweep<kKind, 3, 1>},
        {sweep<kKind, 1, 2>, sweep<kKind, 2, 2>, sweep<kKind, 3, 2>}};
    const int64_t stride = window.strides.back();
    if (window.kernel.back() == 3 && window.dilations.back() == 1 && stride <= 2 && lines >= 1 &&
        lines <= 3) {
      return kSweeps[stride - 1][lines - 1];
    }
  }
  return nullptr;
}

TileKernel choose_tile(Kind kind, const Window& window) {
  if (kind == Kind::maximum) return compute_tile<Kind::maximum, 1>;
  if (kind != Kind::weighted) return compute_tile<Kind::mean, 1>;
  if constexpr (kSpecialised) {
    const int64_t taps = window.dilations.back() == 1 ? window.kernel.back() : 0;
    const int64_t stride = window.strides.back();
    if (taps == 5 && stride == 1) return compute_tile<Kind::weighted, 5>;
    if (taps == 5 && stride == 2) return compute_tile<Kind::weighted, 5, 2>;
    if (taps == 7 && stride == 1) return compute_tile<Kind::weighted, 7>;
  }
  return compute_tile<Kind::weighted, 1>;
}

TileKernel choose_wide_tile(Kind kind, const Window& window) {
  if constexpr (kWidePixels > kPixels) {
    if (kind != Kind::weighted || window.strides.back() * window.dilations.back() > 1)
      return nullptr;
    if (window.kernel.back() == 5) return compute_tile<Kind::weighted, 5, 1, kWidePixels>;
    if (window.kernel.back() == 7) return compute_tile<Kind::weighted, 7, 1, kWidePixels>;
  }
  return nullptr;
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
  const TileKernel tile_kernel = choose_tile(stencil.kind, window);
  const TileKernel wide_kernel = choose_wide_tile(stencil.kind, window);
  // What a sweep reads stays in the first-level cache from one vector of channels to the next.
  const int64_t sweep_pixels = kPixels * std::max<int64_t>(256 / stencil.channels, 4);
  // Windows that lie further apart than the line is long have no tap in common.
  const int64_t tile_pixels = window.strides[inner] > window.input[inner] ? 1 : kPixels;
  // The cache also holds the output, and those of the layers around.
  const size_t bytes = stencil.batch * window.input.elements() * stencil.channels * sizeof(float);
  Tile tile{stencil, operands, bytes > last_level_cache_bytes() / 4};
  for (size_t line = first / tiles_per_line; line * tiles_per_line < last; ++line) {
    tile.lines = {lines, source_lines(window, line, lines)};
    const double outer_taps = is_mean ? counted_outer_taps(window, line, count_pads) : 0;
    TileKernel swept = nullptr;
    if (stencil.kind == Kind::weighted)
      swept = choose_sweep<Kind::weighted>(window, tile.lines.size());
    if (stencil.kind == Kind::maximum)
      swept = choose_sweep<Kind::maximum>(window, tile.lines.size());
    const int64_t begin =
        (std::max(first, line * tiles_per_line) - line * tiles_per_line) * kPixels;
    const int64_t end = std::min<int64_t>((last - line * tiles_per_line) * kPixels, width);
    for (int64_t x = begin; x < end; x += tile.pixels) {
      tile.pixel = line * width + x;
      // Two narrow tiles beat a wide one and a remnant.
      const int64_t left = end - x;
      const bool is_wide =
          wide_kernel && left > kPixels && (left <= kWidePixels || left > 2 * kPixels);
      tile.pixels = std::min(swept ? sweep_pixels : is_wide ? kWidePixels : tile_pixels, left);
      tile.column = window.source(inner, x);
      tile.taps = {window.taps_inside(inner, x + tile.pixels - 1).first,
                   window.taps_inside(inner, x).last};
      for (int64_t pixel = 0; is_mean && pixel < tile.pixels; ++pixel) {
        tile.divisors[pixel] = outer_taps * counted_taps(window, inner, x + pixel, count_pads);
      }
      (swept ? swept : is_wide ? wide_kernel : tile_kernel)(tile);
    }
    if (operands.finish) {
      operands.finish({static_cast<size_t>(line * width + begin), static_cast<size_t>(end - begin),
                       0, stencil.channels},
                      thread);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

Stencil::Stencil(Kind kind, size_t batch, size_t channels, const Window& window, DType dtype)
    : kind(kind),
      dtype(dtype),
      batch(batch),
      channels(channels),
      taps(kind == Kind::weighted ? window.kernel.elements() : 0),
      window(window) {}

size_t Stencil::scratch_bytes(size_t threads) const {
  if (is_narrow(*this)) return threads * narrow_scratch_bytes(*this);
  return threads *
         round_up(checked_product(max_source_lines(window), sizeof(SourceLine)), kAlignment);
}

void Stencil::run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const {
  if (is_narrow(*this)) return run_narrow(*this, operands, scratch, pool);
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
