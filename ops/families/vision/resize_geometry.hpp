#pragma once

#include <vector>

#include "ops/families/vision/interpolation.hpp"
#include "ops/kernels/resample.hpp"
#include "runtime/base/buffer.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// Where the positions along one axis of a resized tensor come from.
struct AxisMap {
  int64_t from = 1;
  int64_t to = 1;
  /// 0 for an axis that stays as it is.
  size_t taps = 0;
  /// Laid out as in Taps. The nearest mode has no weights.
  std::vector<int32_t> index;
  std::vector<double> weight;
  /// The positions that take the extrapolation value instead.
  std::vector<int32_t> outside;

  bool changes() const { return taps > 0; }
  size_t stride() const { return round_up<size_t>(to, kTapAlignment); }
  /// The same map over single elements, where each position holds `inner` of them.
  AxisMap over_elements(int64_t inner) const;
};

/// What a node of any version of Resize or Upsample asks for.
class ResizeGeometry {
 public:
  /// Scales must be known, and so must the number of sizes.
  explicit ResizeGeometry(const Infer& op);

  const Shape& shape() const { return shape_; }
  /// For a result that is not empty.
  AxisMap map(size_t axis) const;

 private:
  enum class Coordinates : uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize,
  };
  enum class Nearest : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, legacy };
  /// The scale is a fraction, so that one which follows from sizes is exact.
  struct Axis {
    double numerator = 1;
    double denominator = 1;
    double roi_start = 0;
    double roi_end = 1;
  };

  void read_roi(const Tensor& roi, const Shape& axes);
  void apply_scales(std::span<const float> scales, const Shape& axes);
  void apply_sizes(const Shape& sizes, const Shape& axes, const Attributes& attributes);
  double source_of(size_t axis, int64_t position) const;
  double nearest_to(double x, double scale) const;
  void weigh(AxisMap& map, size_t position, double x, double stretch) const;

  Shape input_;
  Shape shape_;
  std::array<Axis, kMaxRank> axes_{};
  Interpolation mode_;
  Coordinates coordinates_ = Coordinates::asymmetric;
  Nearest nearest_ = Nearest::legacy;
  double cubic_a_;
  bool antialias_;
  bool exclude_outside_;
  bool has_scales_ = false;
};

}  // namespace onnxrun
