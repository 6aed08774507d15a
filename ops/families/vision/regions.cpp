// The operators on regions of interest, which detectors use.

#include <cmath>
#include <optional>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/vision/channel_sampler.hpp"
#include "ops/kernels/window.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// States [regions, C, height, width], for X and regions of `columns` numbers each.
void state_pooled(const Infer& op, int64_t columns, int64_t height, int64_t width) {
  const Shape x = shape_or(op, 0, 4);
  const Shape regions = shape_or(op, 1, 2);
  require(x.size() == 4 && count_of(x, 2) != 0 && count_of(x, 2) <= INT32_MAX,
          "the input must be a batch of images, not {}", x);
  require(regions.size() == 2 && may_equal(regions[1], columns),
          "rois must have shape [R,{}], not {}", columns, regions);
  require(height > 0 && width > 0, "cannot pool to {} by {}", height, width);
  op.output(0, op.dtype(0), {regions[0], x[1], height, width});
}

void infer_roi_align(const Infer& op) {
  state_pooled(op, 4, op.attributes().integer("output_height"),
               op.attributes().integer("output_width"));
}

void infer_max_roi_pool(const Infer& op) {
  const auto pooled = op.attributes().integers("pooled_shape");
  require(pooled.size() == 2, "pooled_shape must have two values, not {}", pooled);
  state_pooled(op, 5, pooled[0], pooled[1]);
}

/// One axis of a region, cut into bins that are each sampled at evenly spaced points.
template <class T>
class RegionAxis {
 public:
  /// Lists the pixels that each bin's samples read, with their weights. With `merge`, a pixel that
  /// several of a bin's samples read is listed once.
  void sample(T start, T size, int64_t bins, int64_t ratio, int32_t length, bool merge) {
    const T bin = size / bins;
    const T wanted = ratio > 0 ? ratio : std::max(std::ceil(bin), T{0});
    require(std::isfinite(start) && std::isfinite(size) && wanted * bins <= (1 << 20),
            "cannot sample a region that starts at {} and has size {}", double{start},
            double{size});
    samples = static_cast<int64_t>(wanted);
    taps = 1;
    starts_.assign(1, 0);
    pixels_.clear();
    for (int64_t b = 0; b < bins; ++b) {
      const auto add = [&](int32_t index, T weight) {
        const auto recent = pixels_.end() - std::min<size_t>(pixels_.size() - starts_[b], 2);
        const auto same = std::find_if(merge ? recent : pixels_.end(), pixels_.end(),
                                       [&](const Pixel& pixel) { return pixel.index == index; });
        if (same == pixels_.end()) return pixels_.push_back({index, weight});
        same->weight += weight;
      };
      for (int64_t s = 0; s < samples; ++s) {
        T x = start + b * bin + (s + T{0.5}) * bin / samples;
        const T inside = x >= -1 && x <= length;
        x = std::clamp<T>(x, 0, length - 1);
        const int32_t low = std::min<int64_t>(static_cast<int64_t>(x), length - 1);
        add(low, (1 - (x - low)) * inside);
        add(std::min(low + 1, length - 1), (x - low) * inside);
      }
      taps = std::max(taps, pixels_.size() - starts_[b]);
      starts_.push_back(pixels_.size());
    }
  }

  struct Pixel {
    int32_t index;
    T weight;
  };
  /// A bin with fewer pixels than `taps` is filled up with ones that weigh nothing.
  Pixel pixel(size_t bin, size_t tap) const {
    return starts_[bin] + tap < starts_[bin + 1] ? pixels_[starts_[bin] + tap] : Pixel{0, 0};
  }

  int64_t samples = 0;
  size_t taps = 0;

 private:
  std::vector<size_t> starts_;
  std::vector<Pixel> pixels_;
};

/// The largest of the weighted taps, which is what the official case takes for mode "max".
template <class T>
void largest_tap(const T* x, const Taps<T>& taps, T* y) {
  for (size_t i = 0; i < taps.count; ++i) y[i] = taps.weight[i] * x[taps.index[i]];
  for (size_t at = taps.stride; at < taps.taps * taps.stride; at += taps.stride) {
    for (size_t i = 0; i < taps.count; ++i) {
      y[i] = std::max(y[i], taps.weight[at + i] * x[taps.index[at + i]]);
    }
  }
}

template <class T>
class RoiAlign {
 public:
  explicit RoiAlign(Prepare& op)
      : height_(op.attributes().integer("output_height")),
        width_(op.attributes().integer("output_width")),
        ratio_(op.attributes().integer("sampling_ratio")),
        scale_(op.attributes().real("spatial_scale")),
        average_(op.attributes().choice("mode", {"avg", "max"}) == 0),
        half_pixel_(op.version() > 10 &&
                    op.attributes().choice("coordinate_transformation_mode",
                                           {"half_pixel", "output_half_pixel"}) == 0),
        rooms_(std::make_shared<std::vector<Room>>(op.threads())) {
    infer_roi_align(op);
    require(op.shape(2) == op.shape(1).slice(0, 1), "batch_indices {} does not fit rois {}",
            op.shape(2), op.shape(1));
    const Shape& x = op.shape(0);
    const double taps = average_ ? 9.0 * op.size(2) * height_ * width_ : 0;
    planes_.emplace(x[0], x[1], x.elements(2), taps, height_ * width_);
  }

  void operator()(Run& run) const {
    T* scratch = run.scratch<T>(planes_->scratch_size(run.pool().threads()));
    planes_->start(run.in<T>(0), scratch, run.pool());
    const double cost = 2.0 * height_ * width_ * (run.shape(0)[1] + 4);
    run.pool().for_ranges(run.size(2), cost, [&](size_t first, size_t last, size_t thread) {
      for (size_t region = first; region < last; ++region) pool(run, region, scratch, thread);
    });
  }

 private:
  /// A thread's memory. How much a region needs depends on its size.
  struct Room {
    RegionAxis<T> axes[2];
    Buffer index;
    Buffer weight;
  };

  void pool(const Run& run, size_t region, T* scratch, size_t thread) const {
    Room& room = (*rooms_)[thread];
    const Shape& shape = run.shape(0);
    const int64_t image = run.in<int64_t>(2)[region];
    require(image >= 0 && image < shape[0], "batch index {} is outside {}", image, shape);
    const T* box = run.in<T>(1) + 4 * region;
    for (const int axis : {0, 1}) {
      const T shift = half_pixel_ ? 0.5 : 0;
      const T start = box[axis] * scale_ - shift;
      const T size = box[axis + 2] * scale_ - shift - start;
      room.axes[axis].sample(start, half_pixel_ ? size : std::max(size, T{1}),
                             axis == 0 ? width_ : height_, ratio_, shape[3 - axis], average_);
    }
    const Taps<T> taps = combine(room, shape[3]);
    T* y = run.out<T>(0) + region * shape[1] * taps.count;
    if (average_) return planes_->sample(run.in<T>(0), image, taps, y, taps.count, scratch, thread);
    for (int64_t c = 0; c < shape[1]; ++c) {
      largest_tap(run.in<T>(0) + (image * shape[1] + c) * shape[2] * shape[3], taps,
                  y + c * taps.count);
    }
  }

  Taps<T> combine(Room& room, int32_t row_length) const {
    const RegionAxis<T>& across = room.axes[0];
    const RegionAxis<T>& down = room.axes[1];
    const size_t count = height_ * width_;
    const size_t stride = round_up(count, kTapAlignment);
    const size_t taps = checked_product(down.taps, across.taps);
    auto* index = room.index.template reserve<int32_t>(checked_product(taps, stride));
    T* weight = room.weight.template reserve<T>(taps * stride);
    const T share = average_ ? T{1} / std::max<int64_t>(down.samples * across.samples, 1) : 1;
    for (size_t tap = 0; tap < taps; ++tap) {
      size_t at = tap * stride;
      for (int64_t row = 0; row < height_; ++row) {
        const auto vertical = down.pixel(row, tap / across.taps);
        for (int64_t column = 0; column < width_; ++column, ++at) {
          const auto horizontal = across.pixel(column, tap % across.taps);
          index[at] = vertical.index * row_length + horizontal.index;
          weight[at] = vertical.weight * horizontal.weight * share;
        }
      }
      std::fill_n(index + at, stride - count, 0);
      std::fill_n(weight + at, stride - count, T{0});
    }
    return {taps, count, stride, index, weight};
  }

  int64_t height_;
  int64_t width_;
  int64_t ratio_;
  T scale_;
  bool average_;
  bool half_pixel_;
  std::shared_ptr<std::vector<Room>> rooms_;
  std::optional<ChannelSampler<T>> planes_;
};

Kernel roi_align(Prepare& op) {
  return dispatch<float, double>(op.dtype(0),
                                 [&]<class T>(T) -> Kernel { return RoiAlign<T>(op); });
}

/// The pixels that each of `bins` covers, from a region's first and last coordinate.
void find_bins(double first, double last, int64_t bins, int64_t length, Interval* covered) {
  require(std::isfinite(first) && std::isfinite(last), "a region runs from {} to {}", first, last);
  const double start = std::round(first);
  const float bin = static_cast<float>(std::max(std::round(last) - start + 1, 1.0)) / bins;
  const auto inside = [&](double x) {
    return static_cast<int64_t>(x > 0 ? std::min<double>(x, length) : 0);
  };
  for (int64_t i = 0; i < bins; ++i) {
    covered[i] = {inside(start + std::floor(i * bin)), inside(start + std::ceil((i + 1) * bin))};
  }
}

template <class T>
void max_pool_region(const Run& run, size_t region, T scale, Interval* bins) {
  const Shape& shape = run.shape(0);
  const Shape& pooled = run.output(0).shape();
  const T* box = run.in<T>(1) + 5 * region;
  require(box[0] >= 0 && box[0] < shape[0], "batch index {} is outside {}", double{box[0]}, shape);
  const std::span<Interval> down(bins, pooled[2]);
  const std::span<Interval> across(bins + pooled[2], pooled[3]);
  find_bins(box[2] * scale, box[4] * scale, pooled[2], shape[2], down.data());
  find_bins(box[1] * scale, box[3] * scale, pooled[3], shape[3], across.data());
  const T* x = run.in<T>(0) + static_cast<int64_t>(box[0]) * shape.elements(1);
  T* y = run.out<T>(0) + region * pooled.elements(1);
  for (int64_t c = 0; c < shape[1]; ++c, x += shape[2] * shape[3]) {
    for (const Interval rows : down) {
      for (const Interval columns : across) {
        T largest = rows.size() > 0 && columns.size() > 0 ? -T{INFINITY} : 0;
        for (int64_t row = rows.first; row < rows.last; ++row) {
          for (int64_t i = columns.first; i < columns.last; ++i) {
            largest = std::max(largest, x[row * shape[3] + i]);
          }
        }
        *y++ = largest;
      }
    }
  }
}

Kernel max_roi_pool(Prepare& op) {
  infer_max_roi_pool(op);
  const auto pooled = op.attributes().integers("pooled_shape");
  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [pooled, scale = op.attributes().real("spatial_scale")](Run& run) {
      const size_t each = round_up<size_t>(pooled[0] + pooled[1], 4);
      auto* bins = run.scratch<Interval>(checked_product(each, run.pool().threads()));
      const double cost = 10.0 * run.output(0).shape().elements(1);
      run.pool().for_ranges(run.shape(1)[0], cost, [&](size_t first, size_t last, size_t thread) {
        for (size_t i = first; i < last; ++i)
          max_pool_region<T>(run, i, scale, bins + thread * each);
      });
    };
  });
}

constexpr OpRow kRows[] = {
    {"MaxRoiPool", {1, 22}, widened<max_roi_pool>, {.shape = infer_max_roi_pool, .any_rank = true}},
    {"RoiAlign", {10, 16, 22}, widened<roi_align>, {.shape = infer_roi_align, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> region_ops() { return selected<kRows>(); }

}  // namespace onnxrun
