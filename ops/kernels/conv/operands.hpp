#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/kernels/conv/plan.hpp"
#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// What lies around an input: zeros for a Conv, and nothing for a ConvTranspose.
enum class Padding : uint8_t { zeros, nothing };

/// y = clamp(convolution(leaky(x)) + bias + addend), on channels-last images.
struct ConvOperands {
  const float* x = nullptr;
  /// As pack_filters() leaves them.
  const float* filters = nullptr;
  /// What the convolution has derived from the filters, or they again if it needs nothing else.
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
  /// Set if the filters hold an infinity or NaN, which makes NaN of a zero.
  std::optional<Padding> non_finite = {};
  /// Called on each finished part of y, as a matrix of pixels by channels, while it is in cache.
  FunctionRef<void(const Block& block, size_t thread)> finish = {};
};

/// The product that gives one group's channels of some output pixels, from rows of their inputs.
inline Product group_product(const Filters& filters, const ConvOperands& operands, size_t group,
                             size_t pixel, size_t rows, const float* a, size_t a_stride) {
  const size_t depth = filters.taps * filters.inputs;
  const size_t results = filters.groups * filters.outputs;
  const size_t column = group * filters.outputs;
  return {
      .rows = rows,
      .a = a,
      .a_stride = a_stride,
      .b = {operands.filters + group * packed_size(depth, filters.outputs), depth, filters.outputs},
      .c = operands.y + pixel * operands.y_stride + column,
      .c_stride = operands.y_stride,
      .bias = operands.bias ? operands.bias + column : nullptr,
      .addend = operands.addend ? operands.addend + pixel * results + column : nullptr,
      .addend_stride = results,
      .clamp = operands.clamp,
  };
}

}  // namespace onnxrun
