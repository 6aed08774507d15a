#pragma once

#include <algorithm>
#include <cstdint>

#include "onnxrun/shape.hpp"
#include "runtime/base/buffer.hpp"

namespace onnxrun {

/// The integers [first, last).
struct Interval {
  int64_t first = 0;
  int64_t last = 0;
  int64_t size() const { return last - first; }
};

/// A window that slides over an image, with an entry for each spatial axis.
struct Window {
  Shape input;
  Shape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_begin;
  Shape pads_end;

  size_t rank() const { return kernel.size(); }
  /// The distance from the first tap to the last, inclusive.
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The input coordinate that a tap reads for an output coordinate. It may lie in the padding.
  int64_t source(size_t axis, int64_t position, int64_t tap = 0) const {
    return position * strides[axis] + tap * dilations[axis] - pads_begin[axis];
  }
  /// The taps that read input coordinates in `bounds` for an output coordinate.
  Interval taps_within(size_t axis, int64_t position, Interval bounds) const {
    const auto taps_before = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - source(axis, position), 0);
      const int64_t dilation = dilations[axis];
      return std::min(kernel[axis], dilation == 1 ? distance : ceil_div(distance, dilation));
    };
    return {taps_before(bounds.first), taps_before(bounds.last)};
  }
  /// The taps that do not read padding.
  Interval taps_inside(size_t axis, int64_t position) const {
    return taps_within(axis, position, {0, input[axis]});
  }
};

}  // namespace onnxrun
