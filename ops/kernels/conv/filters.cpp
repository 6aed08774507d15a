#include "ops/kernels/conv/filters.hpp"

#include <algorithm>

#include "ops/kernels/conv/winograd.hpp"
#include "ops/kernels/gemm/panels.hpp"

namespace onnxrun {
namespace {

// Each pixel of a tile gets its own columns, with the filter moved along by the stride.
void widen(const ConvPlan& plan, const Window& window, const float* packed, float* derived) {
  const FilterPoints points(plan, window);
  const Filters& filters = plan.filters;
  const size_t width = round_up(filters.outputs, float_lanes());
  const size_t wide = round_up(plan.columns, float_lanes());
  const size_t line_depth = window.kernel.back() * filters.inputs;
  const size_t shift = window.strides.back() * filters.inputs * wide + filters.outputs;
  std::fill_n(derived, plan.weights_size(), 0.0F);
  // Lines follow one another whether they are taps of one matrix or matrices of their own.
  for (size_t line = 0; line < plan.staged_lines;
       ++line, derived += plan.inner_taps * filters.inputs * wide) {
    for (size_t k = 0; k < line_depth; ++k) {
      float row[kMaxPanelWidth];
      points.transform(line, packed + k * width, filters.inputs * width, width, row, 0);
      for (size_t pixel = 0; pixel < plan.method.widening; ++pixel) {
        std::copy_n(row, filters.outputs, derived + k * wide + pixel * shift);
      }
    }
  }
}

}  // namespace

size_t packed_size(const Filters& filters) {
  if (filters.is_depthwise()) return packed_size(filters.taps, filters.groups * filters.outputs);
  return filters.groups * packed_size(filters.taps * filters.inputs, filters.outputs);
}

void pack_filters(const Filters& filters, const void* source, const float* scales, float* packed) {
  if (packed_size(filters) == 0) return;
  const size_t depth = filters.taps * filters.inputs;
  const size_t columns = filters.outputs * (filters.is_depthwise() ? filters.groups : 1);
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

void copy_taps(const Filters& filters, const Shape& kernel, const Shape& first, const Shape& kept,
               const float* packed, float* target) {
  for (size_t group = 0; group < filters.groups; ++group) {
    for (size_t column = 0; column < filters.outputs; column += panel_width()) {
      const size_t tap_size = filters.inputs * width_of_panel(filters.outputs, column);
      for (int64_t tap = 0; tap < kept.elements(); ++tap) {
        int64_t source = 0;
        for (size_t axis = 0; axis < kept.size(); ++axis)
          source = source * kernel[axis] + first[axis] + tap / kept.elements(axis + 1) % kept[axis];
        target = std::copy_n(packed + source * tap_size, tap_size, target);
      }
      packed += filters.taps * tap_size;
    }
  }
}

FilterPoints::FilterPoints(const ConvPlan& plan, const Window& window)
    : method_(plan.method),
      line_taps_(window.kernel.back()),
      lines_(plan.filters.taps / line_taps_) {
  for (size_t point = 0; method_.outer_points > 1 && point < method_.outer_points; ++point) {
    for (size_t line = 0; line < lines_; ++line) {
      line_factors_[point][line] = filter_factor(method_.outer_points, point, lines_, line);
    }
  }
  for (size_t point = 0; method_.inner_points > 1 && point < method_.inner_points; ++point) {
    for (size_t tap = 0; tap < line_taps_; ++tap) {
      tap_factors_[tap * kMaxPoints + point] =
          filter_factor(method_.inner_points, point, line_taps_, tap);
    }
  }
}

void FilterPoints::transform(size_t line, const float* source, size_t tap_stride, size_t length,
                             float* target, size_t point_stride) const {
  static constexpr float kOne[] = {1};
  const bool mixes_lines = method_.outer_points > 1;
  const bool mixes_taps = method_.inner_points > 1;
  const size_t line_stride = line_taps_ * tap_stride;
  transform_filter(
      method_.inner_points,
      {.source = mixes_lines ? source : source + line * line_stride,
       .line_stride = line_stride,
       .line_factors = {mixes_lines ? line_factors_[line] : kOne, mixes_lines ? lines_ : 1},
       .tap_stride = tap_stride,
       .taps = mixes_taps ? line_taps_ : 1,
       .tap_factors = mixes_taps ? tap_factors_ : kOne,
       .target = target,
       .point_stride = point_stride,
       .length = length});
}

void derive_weights(const ConvPlan& plan, const Window& window, const float* packed,
                    float* derived) {
  if (plan.method.widening > 1) return widen(plan, window, packed, derived);
  const FilterPoints points(plan, window);
  const Filters& filters = plan.filters;
  const size_t point_stride = filters.groups * plan.matrix_size();
  for (size_t group = 0; group < filters.groups; ++group) {
    for (size_t column = 0; column < filters.outputs; column += panel_width()) {
      const size_t tap_size = filters.inputs * width_of_panel(filters.outputs, column);
      const size_t line_size = plan.inner_taps * tap_size;
      const size_t line_stride =
          plan.method.outer_points > 1 ? plan.method.inner_points * point_stride : line_size;
      for (size_t line = 0; line < plan.staged_lines; ++line) {
        points.transform(line, packed, tap_size, line_size, derived + line * line_stride,
                         point_stride);
      }
      packed += filters.taps * tap_size;
      derived += plan.outer_taps * line_size;
    }
  }
}

}  // namespace onnxrun
