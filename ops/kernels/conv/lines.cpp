#include "ops/kernels/conv/lines.hpp"

namespace onnxrun {

Window squeezed(Window window) {
  for (size_t axis = window.rank(); axis-- > 0 && window.rank() > 1;) {
    if (window.input[axis] != 1 || window.output[axis] != 1 || window.kernel[axis] != 1 ||
        window.pads_begin[axis] != 0) {
      continue;
    }
    for (Shape* list : {&window.input, &window.output, &window.kernel, &window.strides,
                        &window.dilations, &window.pads_begin, &window.pads_end}) {
      list->erase(axis);
    }
  }
  return window;
}

bool is_pointwise(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.kernel[axis] != 1 || window.strides[axis] != 1 || window.pads_begin[axis] != 0) {
      return false;
    }
  }
  return window.input == window.output;
}

size_t max_source_lines(const Window& window) {
  size_t lines = 1;
  for (size_t axis = 0; axis + 1 < window.rank(); ++axis) {
    lines *= std::clamp<int64_t>(window.input[axis], 1, window.kernel[axis]);
  }
  return lines;
}

size_t source_lines(const Window& window, int64_t line, SourceLine* lines) {
  const size_t outer_axes = window.rank() - 1;
  int64_t position[kMaxRank];
  for (size_t axis = outer_axes; axis-- > 0;) {
    position[axis] = line % window.output[axis];
    line /= window.output[axis];
  }
  lines[0] = {0, line};
  size_t count = 1;
  for (size_t axis = 0; axis < outer_axes; ++axis) {
    const Interval taps = window.taps_inside(axis, position[axis]);
    // Back to front, so that the list can grow in place.
    for (size_t index = count; index-- > 0;) {
      const SourceLine parent = lines[index];
      for (int64_t tap = taps.first; tap < taps.last; ++tap) {
        lines[index * taps.size() + tap - taps.first] = {
            parent.tap * window.kernel[axis] + tap,
            parent.line * window.input[axis] + window.source(axis, position[axis], tap)};
      }
    }
    count *= taps.size();
  }
  return count;
}

void for_each_tap(const Window& window, int64_t pixel, FunctionRef<void(size_t, int64_t)> visit) {
  int64_t position[kMaxRank];
  int64_t index[kMaxRank] = {};
  for (size_t axis = window.rank(); axis-- > 0; pixel /= window.output[axis]) {
    position[axis] = pixel % window.output[axis];
  }
  for (int64_t tap = 0, taps = window.kernel.elements(); tap < taps; ++tap) {
    int64_t source = pixel;
    for (size_t axis = 0; axis < window.rank() && source != kPadding; ++axis) {
      const int64_t at = window.source(axis, position[axis], index[axis]);
      source = at >= 0 && at < window.input[axis] ? source * window.input[axis] + at : kPadding;
    }
    visit(tap, source);
    for (size_t axis = window.rank(); axis-- > 0 && ++index[axis] == window.kernel[axis];) {
      index[axis] = 0;
    }
  }
}

int64_t counted_taps(const Window& window, size_t axis, int64_t position, bool count_pads) {
  if (!count_pads) return window.taps_inside(axis, position).size();
  const Interval padded = {-window.pads_begin[axis], window.input[axis] + window.pads_end[axis]};
  return window.taps_within(axis, position, padded).size();
}

double counted_outer_taps(const Window& window, int64_t line, bool count_pads) {
  double taps = 1;
  for (size_t axis = window.rank() - 1; axis-- > 0; line /= window.output[axis]) {
    taps *= counted_taps(window, axis, line % window.output[axis], count_pads);
  }
  return taps;
}

}  // namespace onnxrun
