#pragma once

#include <algorithm>
#include <cmath>

#include "ops/families/vision/interpolation.hpp"
#include "ops/kernels/resample.hpp"

namespace onnxrun {

/// What lies beyond an image's edge.
enum class SamplePadding : uint8_t { zeros, border, reflection };

/// Samples images of any rank at arbitrary points. The taps for a tile of points are worked out
/// once, an axis at a time, and then serve every channel.
template <class T>
class PointSampler {
 public:
  static constexpr size_t kTile = 64;

  /// `image` has the spatial axes alone. With `align_corners`, reflection is about the centres of
  /// the outermost pixels, and otherwise about their edges.
  PointSampler(const Shape& image, Interpolation mode, SamplePadding padding, bool align_corners);

  size_t taps() const { return taps_; }
  size_t scratch_bytes() const { return taps_ * kTile * (sizeof(T) + sizeof(int32_t)); }

  /// Writes the coordinates of the points along one axis, in pixels.
  using Coordinates = FunctionRef<void(size_t axis, T* coordinates)>;
  /// The taps for at most kTile points, in `scratch`. `factors` scales each point, and may be null.
  Taps<T> locate(size_t count, Coordinates coordinates, const T* factors, std::byte* scratch) const;

  /// The same, for the instruction set of whatever it is inlined into.
  Taps<T> locate_inline(size_t count, Coordinates coordinates, const T* factors,
                        std::byte* scratch) const;

 private:
  struct AxisTaps {
    int32_t index[4][kTile];
    T weight[4][kTile];
  };
  void pad(T* x, size_t count, int32_t length) const;
  void weigh(const T* x, int32_t length, int32_t stride, AxisTaps& taps) const;

  Shape image_;
  SamplePadding padding_;
  bool align_corners_;
  size_t axis_taps_;
  size_t taps_ = 1;
};

extern template class PointSampler<float>;
extern template class PointSampler<double>;

}  // namespace onnxrun
