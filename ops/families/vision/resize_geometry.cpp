#include "ops/families/vision/resize_geometry.hpp"

#include <algorithm>

#include "ops/common/arguments.hpp"
#include "ops/common/axes.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// Tables hold 32-bit indices.
constexpr int64_t kLongestAxis = int64_t{1} << 30;

int64_t checked_length(double length) {
  require(length <= kLongestAxis, "an axis of length {} is too long to resize", length);
  return static_cast<int64_t>(length);
}

}  // namespace

AxisMap AxisMap::over_elements(int64_t inner) const {
  if (inner == 1) return *this;
  AxisMap wide{checked_length(1.0 * from * inner), checked_length(1.0 * to * inner), taps};
  for (size_t tap = 0; tap < taps; ++tap) {
    for (int64_t i = 0; i < wide.stride(); ++i) {
      const int64_t element = std::min(i, wide.to - 1);
      const size_t at = tap * stride() + element / inner;
      wide.index.push_back(index[at] * inner + element % inner);
      if (!weight.empty()) wide.weight.push_back(weight[at]);
    }
  }
  return wide;
}

ResizeGeometry::ResizeGeometry(const Infer& op)
    : input_(op.shape(0)),
      shape_(input_),
      mode_(interpolation_of(op.attributes())),
      cubic_a_(op.attributes().real_or("cubic_coeff_a", -0.75F)),
      antialias_(op.attributes().integer_or("antialias", 0) != 0),
      exclude_outside_(op.attributes().integer_or("exclude_outside", 0) != 0) {
  const Attributes& attributes = op.attributes();
  Shape axes = resolve_axes(attributes.integers("axes"), input_.size());
  if (axes.empty()) axes = all_axes(input_.size());
  if (op.version() == 1) {
    apply_scales({{1, 1, attributes.real("height_scale"), attributes.real("width_scale")}}, axes);
    return;
  }
  if (op.version() <= 10) {
    apply_scales(op.version() == 7 ? attributes.reals("scales") : op.read(1).data<float>(), axes);
    return;
  }

  coordinates_ = static_cast<Coordinates>(attributes.choice(
      "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  nearest_ = static_cast<Nearest>(attributes.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  const auto given = [&](size_t input) { return op.has_input(input) && op.count(input) != 0; };
  if (coordinates_ == Coordinates::tf_crop_and_resize && given(1) && op.is_known(1))
    read_roi(op.read(1), axes);
  if (axes.empty()) return;
  require(given(2) != given(3), "exactly one of scales and sizes must be given");
  if (given(2)) {
    apply_scales(op.read(2).data<float>(), axes);
  } else {
    apply_sizes(op.list(3), axes, attributes);
  }
}

void ResizeGeometry::read_roi(const Tensor& roi, const Shape& axes) {
  require(roi.size() == 2 * axes.size(), "roi has {} values for {} axes", roi.size(), axes.size());
  const std::vector<double> bounds = to_reals(roi);
  for (size_t i = 0; i < bounds.size(); ++i) {
    require(std::isfinite(bounds[i]), "roi holds {}", bounds[i]);
    Axis& axis = axes_[axes[i % axes.size()]];
    (i < axes.size() ? axis.roi_start : axis.roi_end) = bounds[i];
  }
}

void ResizeGeometry::apply_scales(std::span<const float> scales, const Shape& axes) {
  require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(),
          axes.size());
  has_scales_ = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0, "a scale must be positive, not {}", scales[i]);
    if (scales[i] == 1) continue;
    if (!is_known(input_[axes[i]])) {
      shape_[axes[i]] = kUnknown;
      continue;
    }
    // Exporters count on float32 here: 10 times 0.7F is 7, not a little less.
    const double length = 1.0 * input_[axes[i]] * scales[i];
    shape_[axes[i]] = checked_length(length < 0x1p23 ? static_cast<float>(length) : length);
    // PyTorch copies an axis that keeps its length, whatever the scale, unless it is cubic.
    const bool copied = shape_[axes[i]] == input_[axes[i]] && mode_ != Interpolation::cubic;
    if (!copied) axes_[axes[i]].numerator = scales[i];
  }
}

void ResizeGeometry::apply_sizes(const Shape& sizes, const Shape& axes,
                                 const Attributes& attributes) {
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  constexpr std::string_view kPolicy = "keep_aspect_ratio_policy";
  const size_t policy = attributes.has(kPolicy)
                            ? attributes.choice(kPolicy, {"stretch", "not_larger", "not_smaller"})
                            : 0;
  if (!is_known(sizes) || !is_known(permuted(input_, axes))) {
    for (size_t i = 0; i < axes.size(); ++i) {
      shape_[axes[i]] = policy == 0 && (sizes[i] >= 0 || !is_known(sizes[i])) ? sizes[i] : kUnknown;
    }
    return;
  }
  const Axis* leader = nullptr;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = input_[axes[i]];
    require(sizes[i] >= 0 && (from > 0 || sizes[i] == 0), "cannot resize {} to sizes {}", input_,
            sizes);
    if (from == 0) continue;
    Axis& axis = axes_[axes[i]];
    axis.numerator = sizes[i];
    axis.denominator = from;
    if (sizes[i] != from) shape_[axes[i]] = checked_length(sizes[i]);
    if (leader == nullptr || (policy == 1) == (axis.numerator * leader->denominator <
                                               leader->numerator * axis.denominator)) {
      leader = &axis;
    }
  }
  if (policy == 0 || leader == nullptr) return;
  for (const int64_t axis : axes) {
    axes_[axis].numerator = leader->numerator;
    axes_[axis].denominator = leader->denominator;
    shape_[axis] = checked_length(input_[axis] * leader->numerator / leader->denominator + 0.5);
  }
}

double ResizeGeometry::source_of(size_t axis, int64_t position) const {
  const Axis& a = axes_[axis];
  const double last = input_[axis] - 1;
  const double steps = shape_[axis] - 1;
  const auto unscaled = [&](double x) -> double {
    const double exact = x * a.denominator / a.numerator;
    // A scale such as 0.6F is only near what was meant, which must not tip a rounding.
    const bool snap = has_scales_ && mode_ == Interpolation::nearest && exact < 0x1p22;
    return snap ? static_cast<float>(exact) : exact;
  };
  switch (coordinates_) {
    case Coordinates::half_pixel: break;
    case Coordinates::half_pixel_symmetric:
      return (input_[axis] - unscaled(shape_[axis])) / 2 + unscaled(position + 0.5) - 0.5;
    case Coordinates::pytorch_half_pixel:
      if (steps == 0) return 0;
      break;
    case Coordinates::align_corners: return steps == 0 ? 0 : position * last / steps;
    case Coordinates::asymmetric: return unscaled(position);
    case Coordinates::tf_half_pixel_for_nn: return unscaled(position + 0.5);
    case Coordinates::tf_crop_and_resize:
      if (steps == 0) return (a.roi_start + a.roi_end) * last / 2;
      return (a.roi_start * (steps - position) + a.roi_end * position) * last / steps;
  }
  return unscaled(position + 0.5) - 0.5;
}

double ResizeGeometry::nearest_to(double x, double scale) const {
  switch (nearest_) {
    case Nearest::round_prefer_floor: return std::ceil(x - 0.5);
    case Nearest::round_prefer_ceil: return std::floor(x + 0.5);
    case Nearest::floor: return std::floor(x);
    case Nearest::ceil: return std::ceil(x);
    case Nearest::legacy: break;
  }
  return scale < 1 ? std::ceil(x) : std::floor(x);
}

/// Fills in one position's taps around `x`, with the filter widened by `stretch`.
void ResizeGeometry::weigh(AxisMap& map, size_t position, double x, double stretch) const {
  const int64_t first = static_cast<int64_t>(std::floor(x)) + 1 - map.taps / 2;
  double total = 0;
  for (size_t tap = 0; tap < map.taps; ++tap) {
    const int64_t source = first + tap;
    const int64_t clamped = std::clamp<int64_t>(source, 0, map.from - 1);
    const double distance = std::abs(source - x) / stretch;
    double weight = mode_ == Interpolation::linear ? std::max(1 - distance, 0.0)
                    : distance <= 1                ? cubic_near(distance, cubic_a_)
                                                   : cubic_far(std::min(distance, 2.0), cubic_a_);
    if (exclude_outside_ && source != clamped) weight = 0;
    map.index[tap * map.stride() + position] = clamped;
    map.weight[tap * map.stride() + position] = weight;
    total += weight;
  }
  if (total == 0) return;
  for (size_t tap = 0; tap < map.taps; ++tap) map.weight[tap * map.stride() + position] /= total;
}

AxisMap ResizeGeometry::map(size_t axis) const {
  AxisMap map{input_[axis], shape_[axis]};
  const Axis& a = axes_[axis];
  const double scale = a.numerator / a.denominator;
  if (scale == 1 && a.roi_start == 0 && a.roi_end == 1) return map;
  checked_length(map.from);

  const bool nearest = mode_ == Interpolation::nearest;
  const double stretch = antialias_ ? std::max(1 / scale, 1.0) : 1;
  const double radius = stretch * (mode_ == Interpolation::cubic ? 2 : 1);
  map.taps = nearest ? 1 : checked_product(2, std::ceil(radius));
  // For the tables and their copies.
  require_room_for<std::array<double, 4>>(checked_product(map.taps, map.stride()));
  map.index.resize(map.taps * map.stride());
  if (!nearest) map.weight.resize(map.index.size());
  const double last = map.from - 1;
  for (int64_t i = 0; i < map.stride(); ++i) {
    double x = source_of(axis, std::min(i, map.to - 1));
    if (coordinates_ == Coordinates::tf_crop_and_resize && !(x >= 0 && x <= last)) {
      if (i < map.to) map.outside.push_back(i);
      x = 0;
    }
    if (nearest) {
      map.index[i] = static_cast<int32_t>(std::clamp(nearest_to(x, scale), 0.0, last));
    } else {
      weigh(map, i, x, stretch);
    }
  }
  return map;
}

}  // namespace onnxrun
