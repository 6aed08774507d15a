#pragma once

// Depthwise convolution of quantised values.

#include "ops/kernels/quantized/integer_gemm.hpp"

namespace onnxrun {

/// A filter for each channel of an image, whose channels come last.
struct IntegerDepthwise {
  size_t channels = 0;
  size_t taps = 0;
  /// [taps, channels] distances from the zero point, and then a vector's worth of readable memory.
  const int32_t* weights = nullptr;
  /// b_zero is not used.
  Requantization how;
};
/// `sources` holds the pixel that each tap reads, for each of `pixels` results.
void convolve(const IntegerDepthwise& filter, const uint8_t* const* sources, size_t pixels,
              std::byte* results);

}  // namespace onnxrun
