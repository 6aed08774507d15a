#include "ops/kernels/quantized/integer_depthwise.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/integer_depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/integer_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

void convolve_channels(const IntegerDepthwise& filter, const uint8_t* const* sources, size_t pixels,
                       std::byte* results) {
  const Ints d;
  const Requantization& how = filter.how;
  const size_t channels = filter.channels;
  const size_t taps = filter.taps;
  constexpr size_t kPixelsAtOnce = 24;
  // Values are made unsigned, so that their products with weights need only 16-bit factors.
  const IntVector flip = hn::Set(d, -how.a.lowest());
  const IntVector zero = hn::Set(d, how.a.zero - how.a.lowest());
  for (size_t column = 0; column < channels; column += kPanelWidth) {
    const size_t width = std::min(kPanelWidth, channels - column);
    const SumWriter finish(how, column, width, results, channels);
    for (size_t pixel = 0; pixel < pixels; pixel += kPixelsAtOnce) {
      const size_t rows = std::min(kPixelsAtOnce, pixels - pixel);
      HWY_ALIGN int32_t sums[kPixelsAtOnce][kPanelWidth];
      for_vectors(width, [&](size_t first, size_t n) HWY_ATTR {
        const size_t channel = column + first;
        const auto weight = [&](size_t tap) HWY_ATTR {
          return hn::LoadU(d, filter.weights + tap * channels + channel);
        };
        const auto add = [&](IntVector sum, const uint8_t* source, IntVector factor) HWY_ATTR {
          const IntVector x = hn::PromoteTo(d, load_up_to(QuantizedBytes(), source + channel, n));
          return hn::Add(sum, multiply_small(hn::Xor(x, flip), factor));
        };
        IntVector start = load_columns(d, how.bias, channel, n);
        for (size_t t = 0; t < taps; ++t) start = hn::Sub(start, multiply_small(zero, weight(t)));
        // Two pixels share each weight. An odd last one is computed twice.
        for (size_t row = 0; row < rows; row += 2) {
          const uint8_t* const* even = sources + (pixel + row) * taps;
          const uint8_t* const* odd = row + 1 < rows ? even + taps : even;
          IntVector even_sum = start;
          IntVector odd_sum = start;
          for (size_t tap = 0; tap < taps; ++tap) {
            even_sum = add(even_sum, even[tap], weight(tap));
            odd_sum = add(odd_sum, odd[tap], weight(tap));
          }
          hn::Store(even_sum, d, sums[row] + first);
          hn::Store(odd_sum, d, sums[row + 1] + first);
        }
      });
      finish(sums, pixel, rows);
    }
  }
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void convolve(const IntegerDepthwise& filter, const uint8_t* const* sources, size_t pixels,
              std::byte* results) {
  ONNXRUN_DISPATCH(convolve_channels)(filter, sources, pixels, results);
}

}  // namespace onnxrun
#endif
