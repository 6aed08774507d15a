#include "ops/kernels/conv/narrow_pool.hpp"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/conv/narrow_pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

// Folds the rows at row(0), ..., row(count - 1) into `target`.
template <class Row>
HWY_INLINE void fold_rows(bool is_maximum, float neutral, size_t count, const Row& row,
                          size_t length, float* target) {
  for_each_vector(length, [&](size_t at, auto lanes) HWY_ATTR {
    FloatVector result = hn::Set(Floats(), neutral);
    for (size_t i = 0; i < count; ++i) {
      const FloatVector x = lanes.load(row(i) + at);
      result = is_maximum ? hn::Max(x, result) : hn::Add(x, result);
    }
    lanes.store(result, target + at);
  });
}

void pool_lines(const Stencil& stencil, const float* x, float* y, size_t first, size_t last,
                SourceLine* lines, float* padded) {
  const Window& window = stencil.window;
  const size_t inner = window.rank() - 1;
  const size_t channels = stencil.channels;
  const size_t line_size = window.input[inner] * channels;
  const size_t width = window.output[inner];
  const size_t step = window.strides[inner] * channels;
  const size_t tap_step = window.dilations[inner] * channels;
  const bool is_maximum = stencil.kind == Stencil::Kind::maximum;
  const bool count_pads = stencil.kind == Stencil::Kind::padded_mean;
  const float neutral = is_maximum ? -std::numeric_limits<float>::infinity() : 0;
  const size_t part = narrow_pool_floats(stencil) / 3;
  float* folded = padded + part;
  float* counts = folded + part;
  std::fill_n(padded, part, neutral);
  for (size_t pixel = 0; !is_maximum && pixel < width; ++pixel) {
    std::fill_n(counts + pixel * channels, channels,
                counted_taps(window, inner, pixel, count_pads));
  }

  for (size_t line = first; line < last; ++line) {
    float* result = y + line * width * channels;
    fold_rows(
        is_maximum, neutral, source_lines(window, line, lines),
        [&](size_t i) { return x + lines[i].line * line_size; }, line_size,
        padded + window.pads_begin[inner] * channels);
    fold_rows(
        is_maximum, neutral, window.kernel[inner],
        [&](size_t tap) { return padded + tap * tap_step; }, (width - 1) * step + channels,
        step == channels ? result : folded);
    for (size_t channel = 0; step != channels && channel < channels; ++channel) {
      for (size_t pixel = 0; pixel < width; ++pixel)
        result[pixel * channels + channel] = folded[pixel * step + channel];
    }
    if (is_maximum) continue;
    const FloatVector outer = hn::Set(Floats(), counted_outer_taps(window, line, count_pads));
    for_each_vector(width * channels, [&](size_t at, auto lanes) HWY_ATTR {
      lanes.store(hn::Div(lanes.load(result + at), hn::Mul(lanes.load(counts + at), outer)),
                  result + at);
    });
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

size_t narrow_pool_floats(const Stencil& stencil) {
  const Window& window = stencil.window;
  const size_t inner = window.rank() - 1;
  const int64_t width = window.input[inner];
  const int64_t reach = (window.output[inner] - 1) * window.strides[inner] + window.extent(inner);
  const int64_t padded = std::max(reach, window.pads_begin[inner] + width);
  // Every position of the padded line is computed, whatever the stride.
  const bool suits = stencil.kind != Stencil::Kind::weighted && padded <= 2 * width &&
                     window.strides[inner] < float_lanes() / std::max<size_t>(stencil.channels, 1);
  return suits ? 3 * round_up(padded * stencil.channels, kAlignment / sizeof(float)) : 0;
}

void pool_narrow_lines(const Stencil& stencil, const float* x, float* y, size_t first, size_t last,
                       SourceLine* lines, float* memory) {
  ONNXRUN_DISPATCH(pool_lines)(stencil, x, y, first, last, lines, memory);
}

}  // namespace onnxrun
#endif
