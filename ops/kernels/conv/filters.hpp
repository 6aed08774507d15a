#pragma once

// The forms that a convolution's weights take.

#include <cstddef>

#include "ops/kernels/conv/plan.hpp"
#include "ops/kernels/conv/winograd.hpp"

namespace onnxrun {

/// The floats that pack_filters() writes.
size_t packed_size(const Filters& filters);
/// Packs [groups, outputs, inputs, taps] floats, which may be unaligned, as a [taps * inputs,
/// outputs] matrix for each group, or if depthwise as one of [taps, groups * outputs]. `scales` is
/// null, or has a factor for each output channel.
void pack_filters(const Filters& filters, const void* source, const float* scales, float* packed);

/// Copies a box of `kept` taps, from `first` on, out of packed filters that are not depthwise.
void copy_taps(const Filters& filters, const Shape& kernel, const Shape& first, const Shape& kept,
               const float* packed, float* target);

/// Transforms packed filters as a plan's method needs, a piece at a time.
class FilterPoints {
 public:
  FilterPoints(const ConvPlan& plan, const Window& window);

  /// Makes `length` floats of the weights for one staged line, at each inner point. `source` is in
  /// the first tap of a panel. Without inner points, `length` may run on through a line's taps.
  void transform(size_t line, const float* source, size_t tap_stride, size_t length, float* target,
                 size_t point_stride) const;

 private:
  ConvMethod method_;
  size_t line_taps_;
  size_t lines_;
  float line_factors_[kMaxPoints][kMaxPoints] = {};
  float tap_factors_[kMaxPoints * kMaxPoints] = {};
};

/// Turns packed filters into the plan's weights_size() floats: a matrix for each point and group.
/// A direct plan uses the packed filters as they are.
void derive_weights(const ConvPlan& plan, const Window& window, const float* packed,
                    float* derived);

}  // namespace onnxrun
