#pragma once

#include <cstddef>

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// y = clamp(convolution(leaky(x)) + bias + addend), on channels-last images.
struct ConvOperands {
  const float* x = nullptr;
  const float* weights = nullptr;
  float* y = nullptr;
  /// From one pixel of y to the next: more than its channels if y is part of a wider tensor.
  size_t y_stride = 0;
  const float* bias = nullptr;
  /// Null, or a dense tensor of y's shape.
  const float* addend = nullptr;
  Clamp clamp = {};
  /// What negative inputs are multiplied by, in (0, 1].
  float slope = 1;
  /// Called on each finished part of y, as a matrix of pixels by channels, while it is in cache.
  FunctionRef<void(const Block& block, size_t thread)> finish = {};
};

}  // namespace onnxrun
