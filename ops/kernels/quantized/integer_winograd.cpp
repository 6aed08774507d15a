// With the usual matrices, a tile of results is At [(G w Gt) * (Bt x B)] A. G has fractions, so
// this takes 24 G, and leaves factors of -4 and 4 in three of its rows to At:
//
//   G = [6 0 0; 1 1 1; 1 -1 1; 1 2 4; 1 -2 4; 0 0 6]
//
// Distances from zero points are at most 255, and G grows them by at most 7 x 7 and B by 10 x 10,
// so both factors fit int16. The rest is computed modulo 2^32 and gives 24^2 = 9 x 2^6 times the
// result. 9 has an inverse there, so any result of magnitude under 2^25 comes back exactly.

#include "ops/kernels/quantized/integer_winograd.hpp"

#include <algorithm>
#include <vector>

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/quantized/integer_winograd_tiles.hpp"
#include "runtime/values/weight_pages.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/integer_winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/integer_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using namespace integer_winograd;
using Shorts = hn::ScalableTag<int16_t>;
using ShortVector = hn::Vec<Shorts>;
constexpr size_t kShortLanes = hn::MaxLanes(Shorts());

/// Multiplies the columns of a dense [kSpan, kSpan] of vectors by Bt, and writes each as a row.
HWY_NOINLINE void apply_bt(const int16_t* from, int16_t* to, size_t stride) {
  const Shorts d;
  for (size_t i = 0; i < kSpan; ++i, from += kShortLanes) {
    const auto x = [&](size_t row)
                       HWY_ATTR { return hn::Load(d, from + row * kSpan * kShortLanes); };
    const ShortVector even = hn::Sub(x(4), x(2));
    const ShortVector odd = hn::Sub(x(3), x(1));
    const ShortVector far_even = hn::Sub(x(4), hn::ShiftLeft<2>(x(2)));
    const ShortVector far_odd = hn::Sub(x(3), hn::ShiftLeft<2>(x(1)));
    const ShortVector points[] = {hn::Add(hn::ShiftLeft<2>(hn::Sub(x(0), x(2))), even),
                                  hn::Add(far_even, far_odd),
                                  hn::Sub(far_even, far_odd),
                                  hn::Add(even, hn::Add(odd, odd)),
                                  hn::Sub(even, hn::Add(odd, odd)),
                                  hn::Sub(hn::Sub(x(5), x(3)), hn::ShiftLeft<2>(odd))};
    ONNXRUN_UNROLLED
    for (size_t j = 0; j < kSpan; ++j, to += stride) hn::Store(points[j], d, to);
  }
}

void transform_pixels(const uint8_t* const* pixels, size_t channels, Quantization by,
                      int16_t* points) {
  const Shorts d;
  const hn::Rebind<uint8_t, Shorts> bytes;
  const ShortVector flip = hn::Set(d, -by.lowest());
  const ShortVector zero = hn::Set(d, by.zero - by.lowest());
  for (size_t first = 0; first < channels; first += kShortLanes) {
    HWY_ALIGN int16_t steps[kPoints * kShortLanes];
    HWY_ALIGN int16_t halfway[kPoints * kShortLanes];
    for (size_t i = 0; i < kPoints; ++i) {
      const auto quants = load_up_to(bytes, pixels[i] + first, channels - first);
      hn::Store(hn::Sub(hn::Xor(hn::PromoteTo(d, quants), flip), zero), d, steps + i * kShortLanes);
    }
    apply_bt(steps, halfway, kShortLanes);
    apply_bt(halfway, points + first, padded(channels));
  }
}

/// Multiplies kSpan vectors, `stride` apart, by At, and calls put(index, result).
template <class Put>
HWY_INLINE void apply_at(const int32_t* from, size_t stride, const Put& put) {
  const auto m = [&](size_t point) HWY_ATTR { return hn::Load(Ints(), from + point * stride); };
  const IntVector near_even = hn::Add(m(1), m(2));
  const IntVector near_odd = hn::Sub(m(1), m(2));
  const IntVector even = hn::Add(m(3), m(4));
  const IntVector odd = hn::Sub(m(3), m(4));
  const IntVector twice_odd = hn::Add(odd, odd);
  put(0, hn::Sub(hn::Add(m(0), even), hn::ShiftLeft<2>(near_even)));
  put(1, hn::Sub(twice_odd, hn::ShiftLeft<2>(near_odd)));
  put(2, hn::ShiftLeft<2>(hn::Sub(even, near_even)));
  put(3, hn::ShiftLeft<2>(hn::Add(hn::Sub(twice_odd, near_odd), m(5))));
}

/// From the sums at a tile's points, each in the next TileSums, to those of its pixels.
void transform_sums(const int32_t* points, const int32_t* bias,
                    int32_t (&pixels)[kSide][kSide][kPanelWidth]) {
  constexpr size_t kStride = kIntegerTileRows * kPanelWidth;
  constexpr int32_t kInverseOfNine = 954'437'177;
  static_assert(9U * kInverseOfNine == 1);
  const Ints d;
  for (size_t first = 0; first < kPanelWidth; first += kFloatLanes) {
    HWY_ALIGN int32_t halfway[kSide][kSpan][kFloatLanes];
    for (size_t x = 0; x < kSpan; ++x) {
      apply_at(points + x * kStride + first, kSpan * kStride,
               [&](size_t y, IntVector sum) HWY_ATTR { hn::Store(sum, d, halfway[y][x]); });
    }
    for (size_t y = 0; y < kSide; ++y) {
      apply_at(halfway[y][0], kFloatLanes, [&](size_t x, IntVector sum) HWY_ATTR {
        const IntVector exact = hn::ShiftRight<6>(hn::Mul(sum, hn::Set(d, kInverseOfNine)));
        hn::Store(hn::Add(exact, hn::Load(d, bias + first)), d, pixels[y][x] + first);
      });
    }
  }
}

void convolve_tiles(const TileBlock& block) {
  const auto [images, channels, filters] = block.layer;
  const size_t tile_size = kPoints * padded(channels);
  // The tiles that fill up the last group repeat the last one.
  const size_t groups = ceil_div(block.tiles, kIntegerTileRows);
  for (size_t tile = 0; tile < groups * kIntegerTileRows; ++tile) {
    transform_pixels(block.pixels + std::min(tile, block.tiles - 1) * kPoints, channels,
                     block.how.a, block.points + tile * tile_size);
  }

  auto multiply = multiply_integer_tile<false, kIntegerTileRows, kPanelVectors, int16_t>;
  if (has_native_dot()) {
    multiply = multiply_integer_tile<kMayHaveNativeDot, kIntegerTileRows, kPanelVectors, int16_t>;
  }
  const size_t pairs = ceil_div(channels, 2);
  const auto* steps = reinterpret_cast<const Step*>(block.weights);
  auto* sums = reinterpret_cast<TileSums*>(block.sums);
  for (size_t column = 0; column < filters; column += kPanelWidth) {
    const size_t width = std::min(kPanelWidth, filters - column);
    HWY_ALIGN static constexpr int32_t kZeros[kPanelWidth] = {};
    for (size_t point = 0; point < kPoints; ++point, steps += pairs) {
      const bool is_last = point + 1 == kPoints && column + width == filters;
      IntegerSweep sweep{
          .a = reinterpret_cast<const uint8_t*>(block.points + point * padded(channels)),
          .a_stride = tile_size * sizeof(int16_t),
          .steps = {steps, pairs},
          .spills = {},
          .start = kZeros,
          .upcoming = std::as_bytes(std::span(steps + pairs, is_last ? 0 : pairs))};
      for (size_t group = 0; group < groups; ++group)
        multiply(sweep, sums[group * kPoints + point]);
    }

    HWY_ALIGN int32_t bias[kPanelWidth] = {};
    for (size_t i = 0; i < width; i += kFloatLanes) {
      hn::Store(load_columns(Ints(), block.how.bias, column + i, width - i), Ints(), bias + i);
    }
    const SumWriter finish(block.how, column, width, block.results, filters);
    for (size_t tile = 0; tile < block.tiles; ++tile) {
      HWY_ALIGN int32_t pixels[kSide][kSide][kPanelWidth];
      transform_sums(sums[tile / kIntegerTileRows * kPoints][tile % kIntegerTileRows], bias,
                     pixels);
      const TileBlock::Corner& corner = block.corners[tile];
      for (size_t y = 0; y < corner.rows; ++y) {
        finish(pixels[y], corner.pixel + y * block.line, corner.columns);
      }
    }
  }
}

/// The time of a multiplication in 16 bits over that of one in 8. Where the latter is one
/// instruction, only x86 has one for the former too.
double cost_of_16_bits() { return !has_native_dot() ? 4 / 3.0 : HWY_ARCH_X86 ? 2 : 8; }

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {
namespace {

using namespace integer_winograd;

size_t tiles_along(int64_t results) { return ceil_div<size_t>(results, kSide); }

Window window_of_tiles(Window window) {
  for (const size_t axis : {0, 1}) {
    window.output[axis] = static_cast<int64_t>(tiles_along(window.output[axis]));
    window.kernel[axis] = kSpan;
    window.strides[axis] = kSide;
  }
  return window;
}

template <class T>
void apply_g(const int* from, size_t from_stride, T* to, size_t to_stride) {
  const int first = from[0];
  const int middle = from[from_stride];
  const int last = from[2 * from_stride];
  to[0] = 6 * first;
  to[to_stride] = first + last + middle;
  to[2 * to_stride] = first + last - middle;
  to[3 * to_stride] = first + 4 * last + 2 * middle;
  to[4 * to_stride] = first + 4 * last - 2 * middle;
  to[5 * to_stride] = 6 * last;
}

}  // namespace

bool IntegerWinograd::pays(const Window& window, const Layer& layer, size_t threads) {
  if (window.kernel != Shape{3, 3} || window.strides.elements() != 1 ||
      window.dilations.elements() != 1) {
    return false;
  }
  const size_t tiles = layer.images * tiles_along(window.output[0]) * tiles_along(window.output[1]);
  if (tiles < threads * kIntegerTileRows) return false;
  // In multiplications of bytes: the time to transform a channel of a tile, and to read the 72
  // bytes that nine weights become.
  constexpr double kTransform = 600;
  constexpr double kRead = 900;
  const double channels = layer.channels;
  const double direct = 9 * channels * round_up(layer.filters, panel_width() / 2);
  const double columns = round_up(layer.filters, panel_width());
  const double tile = kPoints * channels * columns * ONNXRUN_DISPATCH(cost_of_16_bits)() +
                      kTransform * (padded(layer.channels) + columns);
  return tile * round_up(tiles, kIntegerTileRows) + kRead * channels * columns <
         0.8 * direct * layer.images * window.output.elements();
}

Tensor IntegerWinograd::transform(const Layer& layer, const std::byte* packed, bool is_signed,
                                  PerColumn<uint8_t> zeros) {
  const size_t channels = layer.channels;
  const size_t width = panel_width();
  const size_t point_size = round_up(channels, 2) * width;
  const size_t size = ceil_div(layer.filters, width) * kPoints * point_size;
  Tensor result = allocate_weights(DType::int16, size);
  int16_t* target = result.data<int16_t>().data();
  std::vector<int8_t> weights(9 * channels * layer.filters);
  unpack(packed, 9 * channels, layer.filters, weights.data());

  std::vector<uint64_t> magnitudes(layer.filters);
  for (size_t column = 0; column < layer.filters; column += width, target += kPoints * point_size) {
    for (size_t pair = 0; pair < channels; pair += 2) {
      // A step of each point. In the result they lie so far apart as to evict each other.
      constexpr size_t kStep = 2 * kMaxPanelWidth;
      int16_t steps[kPoints * kStep] = {};
      for (size_t i = 0; i < 2 * std::min(width, layer.filters - column); ++i) {
        const size_t filter = column + i / 2;
        const size_t channel = pair + i % 2;
        if (channel == channels) continue;
        const uint8_t given = zeros.values != nullptr ? *zeros.from(filter).values : 0;
        const auto zero = static_cast<int8_t>(given ^ (is_signed ? 0 : 0x80));
        int taps[9];
        for (size_t tap = 0; tap < 9; ++tap) {
          taps[tap] = weights[(tap * channels + channel) * layer.filters + filter] - zero;
          magnitudes[filter] += std::abs(taps[tap]);
        }
        int lines[3 * kSpan];
        for (size_t y = 0; y < 3; ++y) apply_g(taps + 3 * y, 1, lines + y * kSpan, 1);
        for (size_t x = 0; x < kSpan; ++x) {
          apply_g(lines + x, kSpan, steps + x * kStep + i, kSpan * kStep);
        }
      }
      for (size_t point = 0; point < kPoints; ++point) {
        std::copy_n(steps + point * kStep, 2 * width, target + point * point_size + pair * width);
      }
    }
  }
  return 255 * std::ranges::max(magnitudes) < 1 << 25 ? result : Tensor(DType::int16, {0});
}

IntegerWinograd::IntegerWinograd(const Window& window, const Layer& layer,
                                 const std::byte* transformed)
    : layer_(layer),
      output_(window.output),
      transformed_(transformed),
      tiles_(window_of_tiles(window), layer.channels) {}

void IntegerWinograd::operator()(const uint8_t* images, const Requantization& how,
                                 std::byte* results, Workspace& workspace) const {
  constexpr size_t kMostTiles = kMostGroups * kIntegerTileRows;
  const size_t height = output_[0];
  const size_t line = output_[1];
  const size_t across = tiles_along(line);
  const size_t down = tiles_along(height);
  const size_t tiles = layer_.images * down * across;
  const size_t groups = ceil_div(tiles, kIntegerTileRows);
  const size_t threads = workspace.pool.threads();
  const size_t blocks = std::min(groups, round_up(ceil_div(groups, kMostGroups), threads));

  const size_t point_bytes = kMostTiles * kPoints * padded(layer_.channels) * sizeof(int16_t);
  const size_t share = point_bytes + kMostTiles * kPoints * panel_width() * sizeof(int32_t);
  auto* scratch = workspace.scratch.reserve<std::byte>(threads * share + layer_.channels);
  auto* padding = reinterpret_cast<uint8_t*>(scratch + threads * share);
  std::fill_n(padding, layer_.channels, how.a.zero);

  const double cost = 1e-4 * share * layer_.filters;
  workspace.pool.for_ranges(blocks, cost, [&](size_t block, size_t last, size_t thread) {
    for (; block < last; ++block) {
      const size_t first = groups * block / blocks * kIntegerTileRows;
      const size_t count =
          std::min(tiles, groups * (block + 1) / blocks * kIntegerTileRows) - first;
      const uint8_t* pixels[kMostTiles * kPoints];
      tiles_.locate(images, padding, first, count, pixels);
      TileBlock::Corner corners[kMostTiles];
      for (size_t i = 0; i < count; ++i) {
        const size_t band = (first + i) / across;
        const size_t x = (first + i) % across * kSide;
        const size_t y = band % down * kSide;
        corners[i] = {(band / down * height + y) * line + x, std::min(kSide, height - y),
                      std::min(kSide, line - x)};
      }
      std::byte* own = scratch + thread * share;
      ONNXRUN_DISPATCH(convolve_tiles)
      ({layer_, how, transformed_, count, pixels, corners, results, line,
        reinterpret_cast<int16_t*>(own), own + point_bytes});
    }
  });
}

}  // namespace onnxrun
#endif
