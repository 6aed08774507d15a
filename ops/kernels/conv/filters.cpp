#include "ops/kernels/conv/filters.hpp"

#include <algorithm>

#include "ops/kernels/conv/winograd.hpp"
#include "ops/kernels/gemm.hpp"

namespace onnxrun {
namespace {

// What one axis of a filter becomes: a mix of its taps for each point, or else the taps themselves.
class AxisTransform {
 public:
  AxisTransform(size_t points, size_t taps) : points_(points), taps_(taps) {
    for (size_t point = 0; points > 1 && point < points; ++point) {
      for (size_t tap = 0; tap < taps; ++tap) {
        factors_[point][tap] = filter_factor(points, point, taps, tap);
      }
    }
  }

  size_t size() const { return points_ > 1 ? points_ : taps_; }
  size_t point(size_t index) const { return points_ > 1 ? index : 0; }
  size_t tap(size_t index) const { return points_ > 1 ? 0 : index; }
  bool mixes() const { return points_ > 1; }

  void apply(size_t index, const float* source, size_t stride, size_t length, float* target) const {
    if (mixes()) return mix_rows(source, stride, factors_[index], taps_, length, target);
    std::copy_n(source + index * stride, length, target);
  }

 private:
  size_t points_;
  size_t taps_;
  float factors_[kMaxPoints][kMaxPoints] = {};
};

// Each pixel of a unit gets its own columns, with the filter moved along by the stride.
void widen(const ConvPlan& plan, const Window& window, const AxisTransform& outer,
           const float* packed, float* derived) {
  const Filters& filters = plan.filters;
  const size_t line_depth = window.kernel.back() * filters.inputs;
  const size_t width = round_up(filters.outputs, float_lanes());
  const size_t wide = round_up(plan.columns, float_lanes());
  const size_t shift = window.strides.back() * filters.inputs * wide + filters.outputs;
  std::fill_n(derived, plan.weights_size(), 0.0F);
  for (size_t i = 0; i < outer.size(); ++i) {
    float* line = derived + outer.point(i) * plan.matrix_size() +
                  outer.tap(i) * plan.inner_taps * filters.inputs * wide;
    for (size_t k = 0; k < line_depth; ++k) {
      float row[kMaxPanelWidth];
      outer.apply(i, packed + k * width, line_depth * width, width, row);
      for (size_t pixel = 0; pixel < plan.method.widening; ++pixel) {
        std::copy_n(row, filters.outputs, line + k * wide + pixel * shift);
      }
    }
  }
}

// A panel holds a `block` of floats for each tap, and all are transformed alike.
void transform_panel(const ConvPlan& plan, const AxisTransform& outer, const AxisTransform& inner,
                     size_t line_taps, size_t block, const float* source, float* target) {
  constexpr size_t kChunk = 512;
  const size_t point_stride = plan.filters.groups * plan.matrix_size();
  for (size_t at = 0; at < block; at += kChunk) {
    const size_t length = std::min(kChunk, block - at);
    for (size_t i = 0; i < outer.size(); ++i) {
      alignas(kAlignment) float line[kMaxPoints * kChunk];
      for (size_t tap = 0; inner.mixes() && tap < line_taps; ++tap) {
        outer.apply(i, source + tap * block + at, line_taps * block, length, line + tap * kChunk);
      }
      for (size_t j = 0; j < inner.size(); ++j) {
        const size_t point = outer.point(i) * plan.method.inner_points + inner.point(j);
        const size_t tap = outer.tap(i) * plan.inner_taps + inner.tap(j);
        float* to = target + point * point_stride + tap * block + at;
        if (inner.mixes()) {
          inner.apply(j, line, kChunk, length, to);
        } else {
          outer.apply(i, source + j * block + at, line_taps * block, length, to);
        }
      }
    }
  }
}

}  // namespace

size_t packed_size(const Filters& filters) {
  if (filters.is_depthwise()) return packed_size(filters.taps, filters.groups);
  return filters.groups * packed_size(filters.taps * filters.inputs, filters.outputs);
}

void pack_filters(const Filters& filters, const void* source, const float* scales, float* packed) {
  if (packed_size(filters) == 0) return;
  const size_t depth = filters.taps * filters.inputs;
  const size_t columns = filters.is_depthwise() ? filters.groups : filters.outputs;
  for (size_t first = 0; first < filters.groups * filters.outputs; first += columns) {
    pack({.data = static_cast<const std::byte*>(source) + first * depth * sizeof(float),
          .depth = depth,
          .columns = columns,
          .depth_stride = 1,
          .column_stride = depth,
          .column_scales = scales ? scales + first : nullptr,
          .taps = filters.taps},
         packed);
    packed += packed_size(depth, columns);
  }
}

void derive_weights(const ConvPlan& plan, const Window& window, const float* packed,
                    float* derived) {
  const Filters& filters = plan.filters;
  const size_t line_taps = window.kernel.back();
  const AxisTransform outer(plan.method.outer_points, filters.taps / line_taps);
  if (plan.method.widening > 1) return widen(plan, window, outer, packed, derived);
  const AxisTransform inner(plan.method.inner_points, line_taps);
  const size_t columns = round_up(filters.outputs, float_lanes());
  for (size_t group = 0; group < filters.groups; ++group) {
    for (size_t column = 0; column < columns; column += panel_width()) {
      const size_t width = std::min(panel_width(), columns - column);
      transform_panel(plan, outer, inner, line_taps, filters.inputs * width, packed, derived);
      packed += filters.taps * filters.inputs * width;
      derived += plan.depth * width;
    }
  }
}

}  // namespace onnxrun
