// Resize and Upsample. Interpolation is separable, so each axis gets a table of its own.

#include <optional>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/vision/resize_geometry.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// Resizes rows of [map.from, inner] elements to [map.to, inner].
template <class T>
class RowResizer {
 public:
  RowResizer(const AxisMap& map, int64_t inner)
      // A few channels would leave most of a vector empty, so they are gathered one by one.
      : inner_(inner < 8 && map.changes() ? 1 : inner),
        map_(map.over_elements(inner / inner_)),
        weight_(map_.weight.begin(), map_.weight.end()) {
    if constexpr (std::is_same_v<T, float>) {
      if (inner_ == 1 && map_.changes()) windows_ = find_windows(taps());
    }
  }

  bool changes() const { return map_.changes(); }
  size_t from() const { return map_.from * inner_; }
  size_t to() const { return map_.to * inner_; }
  size_t taps_per_element() const { return map_.taps; }

  void interpolate(const T* x, T* y) const {
    if (inner_ == 1) return gather_taps(x, taps(), y);
    blend_rows(x, {map_.taps, map_.stride(), map_.index.data(), weight_.data(), inner_}, map_.to,
               y);
  }

  /// The nearest mode, for elements of any type.
  void pick(DType dtype, size_t width, const std::byte* x, std::byte* y) const {
    const std::span<const int32_t> index(map_.index.data(), map_.to);
    if (inner_ > 1) {
      for (const int32_t source : index) {
        copy_elements(dtype, x + source * inner_ * width, y, inner_);
        y += inner_ * width;
      }
    } else if (width == sizeof(T)) {
      gather_taps(reinterpret_cast<const T*>(x), taps(), reinterpret_cast<T*>(y));
    } else {
      dispatch_width(dtype, [=]<class Element>(const Element&) {
        auto* target = reinterpret_cast<Element*>(y);
        for (const int32_t source : index) *target++ = reinterpret_cast<const Element*>(x)[source];
      });
    }
  }

 private:
  Taps<T> taps() const {
    return {map_.taps,
            static_cast<size_t>(map_.to),
            map_.stride(),
            map_.index.data(),
            weight_.empty() ? nullptr : weight_.data(),
            windows_.empty() ? nullptr : windows_.data(),
            static_cast<size_t>(map_.from)};
  }

  size_t inner_;
  AxisMap map_;
  std::vector<T> weight_;
  std::vector<SourceWindow> windows_;
};

/// The commonest nearest mode doubles the last axis and repeats the others, which takes no table.
std::optional<StridedCopy> as_doubling(DType dtype, const std::vector<AxisMap>& axes) {
  if (axes.back().to != 2 * axes.back().from) return std::nullopt;
  std::vector<CopyAxis> loops;
  int64_t source = 1;
  int64_t target = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t times = axis->to / axis->from;
    if (times * axis->from != axis->to) return std::nullopt;
    for (int64_t i = 0; axis->changes() && i < axis->to; ++i) {
      if (axis->index[i] != i / times) return std::nullopt;
    }
    loops.push_back({times, 0, target});
    loops.push_back({axis->from, source, times * target});
    source *= axis->from;
    target *= axis->to;
  }
  return StridedCopy(dtype, loops);
}

/// The nearest mode, in one pass over the rows that lie along the last changed axis.
Kernel pick_nearest(DType dtype, std::vector<AxisMap> axes, int64_t inner) {
  if (const auto copy = inner == 1 ? as_doubling(dtype, axes) : std::nullopt) {
    return [copy = *copy](Run& run) { copy(run.in(0), run.out(0), run.pool()); };
  }
  const RowResizer<float> resizer(axes.back(), inner);
  axes.pop_back();
  Shape rows;
  for (const AxisMap& axis : axes) rows.push_back(axis.to);
  return [dtype, axes = std::move(axes), rows, resizer, width = size_of(dtype)](Run& run) {
    const std::byte* x = run.in(0);
    std::byte* y = run.out(0);
    const size_t row_bytes = resizer.to() * width;
    run.pool().for_ranges(
        rows.elements(), 5 + row_bytes / 16.0, [&](size_t first, size_t last, size_t) {
          Shape position = rows;
          for (size_t axis = rows.size(), rest = first; axis-- > 0; rest /= rows[axis]) {
            position[axis] = rest % rows[axis];
          }
          int64_t previous = -1;
          for (size_t row = first; row < last; ++row, advance(position, rows)) {
            int64_t source = 0;
            for (size_t a = 0; a < axes.size(); ++a) {
              source = source * axes[a].from +
                       (axes[a].changes() ? axes[a].index[position[a]] : position[a]);
            }
            std::byte* target = y + row * row_bytes;
            if (source == previous) {
              copy_elements(dtype, target - row_bytes, target, resizer.to());
            } else {
              resizer.pick(dtype, width, x + source * resizer.from() * width, target);
            }
            previous = source;
          }
        });
  };
}

/// Interpolates along two neighbouring axes, one of which may stay as it is, without a full-size
/// intermediate.
template <class T>
class PlaneResizer {
 public:
  PlaneResizer(int64_t planes, const AxisMap& down, const AxisMap& across, int64_t inner)
      : rows_(planes * down.to),
        down_(down),
        weight_(down.weight.begin(), down.weight.end()),
        across_(across, inner) {
    for (const int32_t row : down.index) slot_.push_back(row % down.taps);
  }

  /// In elements, for each thread.
  size_t scratch_size() const {
    if (!down_.changes() || !across_.changes()) return 0;
    return round_up(grows() ? down_.taps * across_.to() : across_.from(), kAlignment);
  }

  void operator()(const T* x, T* y, T* scratch, ThreadPool& pool) const {
    const double cost = 10 + across_.to() * (down_.taps + across_.taps_per_element()) / 16.0;
    pool.for_ranges(rows_, cost, [&](size_t first, size_t last, size_t thread) {
      while (first < last) {
        const size_t row = first % down_.to;
        const size_t count = std::min<size_t>(last - first, down_.to - row);
        resize_rows(x + first / down_.to * down_.from * across_.from(), row, count,
                    y + first * across_.to(), scratch + thread * scratch_size());
        first += count;
      }
    });
  }

 private:
  bool grows() const { return down_.to > down_.from && down_.taps <= kRing; }

  RowBlend<T> blend(const std::vector<int32_t>& index, size_t row, size_t length) const {
    return {down_.taps, down_.stride(), index.data() + row, weight_.data() + row, length};
  }

  // Resizing across is the dearer step, so it is done on whichever side has fewer rows.
  void resize_rows(const T* x, size_t first, size_t count, T* y, T* scratch) const {
    const size_t from = across_.from();
    const size_t to = across_.to();
    if (!across_.changes()) return blend_rows(x, blend(down_.index, first, to), count, y);
    std::array<int32_t, kRing> held;
    held.fill(-1);
    for (size_t row = first; row < first + count; ++row, y += to) {
      if (!down_.changes()) {
        across_.interpolate(x + row * from, y);
      } else if (grows()) {
        for (size_t at = row; at < slot_.size(); at += down_.stride()) {
          if (held[slot_[at]] == down_.index[at]) continue;
          held[slot_[at]] = down_.index[at];
          across_.interpolate(x + down_.index[at] * from, scratch + slot_[at] * to);
        }
        blend_rows(scratch, blend(slot_, row, to), 1, y);
      } else {
        blend_rows(x, blend(down_.index, row, from), 1, scratch);
        across_.interpolate(scratch, y);
      }
    }
  }

  /// An axis that grows has at most a cubic's taps.
  static constexpr size_t kRing = 4;

  size_t rows_;
  AxisMap down_;
  std::vector<T> weight_;
  /// For each tap, where its row is kept once it has been resized across.
  std::vector<int32_t> slot_;
  RowResizer<T> across_;
};

template <class T>
Kernel interpolate(const std::vector<AxisMap>& axes, int64_t inner) {
  Shape shape;
  for (const AxisMap& axis : axes) shape.push_back(axis.from);
  std::vector<PlaneResizer<T>> passes;
  size_t between = 0;
  size_t per_thread = 0;
  for (size_t a = 0; a < axes.size(); ++a) {
    if (!axes[a].changes()) continue;
    if (!passes.empty()) between = std::max(between, checked_product(shape.elements(), inner));
    const int64_t planes = shape.elements(0, a);
    const bool pair = a + 1 < axes.size() && axes[a + 1].changes();
    const int64_t rest = Shape{shape.elements(a + (pair ? 2 : 1)), inner}.elements();
    if (pair) {
      passes.emplace_back(planes, axes[a], axes[a + 1], rest);
      shape[a] = axes[a].to;
      ++a;
    } else if (rest >= 8) {
      passes.emplace_back(planes, axes[a], AxisMap{}, rest);
    } else {
      passes.emplace_back(1, AxisMap{planes, planes}, axes[a], rest);
    }
    shape[a] = axes[a].to;
    per_thread = std::max(per_thread, passes.back().scratch_size());
  }
  return [passes = std::move(passes), between, per_thread](Run& run) {
    const size_t buffers = std::min<size_t>(passes.size() - 1, 2) * between;
    T* scratch = run.scratch<T>(buffers + checked_product(per_thread, run.pool().threads()));
    const T* x = run.in<T>(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      T* y = i + 1 == passes.size() ? run.out<T>(0) : scratch + i % 2 * between;
      passes[i](x, y, scratch + buffers, run.pool());
      x = y;
    }
  };
}

/// Follows `kernel` by writing the extrapolation value at some positions along an axis.
Kernel then_extrapolate(Kernel kernel, const Prepare& op, AroundAxis axis,
                        const std::vector<int32_t>& positions) {
  const DType dtype = op.dtype(0);
  Tensor slab = Tensor::zeros(dtype, {axis.inner});
  if (is_float(dtype) || is_integer(dtype) || dtype == DType::boolean) {
    const std::vector<float> values(axis.inner, op.attributes().real("extrapolation_value"));
    convert(DType::float32, values.data(), dtype, slab.bytes(), values.size());
  }
  return [=, kernel = std::move(kernel), bytes = slab.byte_size()](Run& run) {
    kernel(run);
    for (int64_t outer = 0; outer < axis.outer; ++outer) {
      for (const int32_t position : positions) {
        copy_elements(dtype, slab.bytes(), run.out(0) + (outer * axis.length + position) * bytes,
                      axis.inner);
      }
    }
  };
}

[[gnu::cold]] Kernel resize(Prepare& op) {
  const DType dtype = op.dtype(0);
  const bool nearest = interpolation_of(op.attributes()) == Interpolation::nearest;
  if (!nearest && dtype != DType::float32 && dtype != DType::float64) {
    return interpolate_as_floats(op, true);
  }
  const ResizeGeometry geometry(op);
  const Shape& shape = geometry.shape();
  if (shape.elements() == 0) {
    op.output(0, dtype, shape);
    return {};
  }

  // Neighbouring axes that stay as they are become one, and the trailing ones become `inner`.
  std::vector<AxisMap> axes;
  int64_t inner = 1;
  for (size_t a = 0; a < shape.size(); ++a) {
    AxisMap map = geometry.map(a);
    if (!map.changes()) {
      inner *= shape[a];
      continue;
    }
    if (inner > 1) axes.push_back({inner, inner});
    inner = 1;
    axes.push_back(std::move(map));
  }
  if (axes.empty()) {
    op.view(0, 0, shape);
    return {};
  }
  op.output(0, dtype, shape);
  Kernel kernel = nearest                   ? pick_nearest(dtype, axes, inner)
                  : dtype == DType::float32 ? interpolate<float>(axes, inner)
                                            : interpolate<double>(axes, inner);
  Shape merged;
  for (const AxisMap& axis : axes) merged.push_back(axis.to);
  for (size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].outside.empty()) continue;
    AroundAxis around(merged, a);
    around.inner *= inner;
    kernel = then_extrapolate(std::move(kernel), op, around, axes[a].outside);
  }
  return kernel;
}

void infer_resize(const Infer& op) {
  if (!op.has_rank(0)) return;
  const bool known =
      op.version() <= 10 ? op.is_known(1) : op.has_rank(1) && op.is_known(2) && op.has_list(3);
  op.output(0, known ? ResizeGeometry(op).shape() : of_rank(op.rank(0)));
}

AxisRule resize_axes(const Node& node, const Graph& /*graph*/) {
  if (node.version == 1) return {};
  if (node.version < 11) return {.kind = AxisRule::Kind::lists, .entries = {1}, .growth = 4};
  return {.kind = AxisRule::Kind::lists, .entries = {2, 1, 1}, .growth = 4};
}

constexpr Rules kRules{infer_resize, resize_axes, Role::computes, true};

constexpr OpRow kRows[] = {
    {"Resize", {10, 11, 13, 18, 19}, resize, kRules, "Clip Round"},
    {"Upsample", {1, 7, 9}, resize, kRules, "Clip Round"},
};

}  // namespace

std::span<const OpRow> resize_ops() { return selected<kRows>(); }

}  // namespace onnxrun
