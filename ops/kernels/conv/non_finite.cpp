#include "ops/kernels/conv/non_finite.hpp"

#include <algorithm>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/gemm/panels.hpp"

namespace onnxrun {

void convolve_non_finite(const Filters& filters, const Window& window, const ConvOperands& operands,
                         size_t pixels, ThreadPool& pool) {
  const size_t results = filters.groups * filters.outputs;
  const size_t depth = filters.taps * filters.inputs;
  const size_t columns = filters.is_depthwise() ? results : filters.outputs;
  const auto compute = [&](size_t pixel, size_t result) {
    const size_t column = result % columns;
    const size_t panel = column - column % panel_width();
    const size_t width = width_of_panel(columns, panel);
    const float* filter = operands.filters + result / columns * packed_size(depth, columns) +
                          panel * depth + (column - panel);
    float sum = operands.bias ? operands.bias[result] : 0;
    for_each_tap(window, pixel, [&](size_t tap, int64_t source) {
      if (source == kPadding && operands.non_finite == Padding::nothing) return;
      const size_t at = (source * filters.groups + result / filters.outputs) * filters.inputs;
      for (size_t input = 0; input < filters.inputs; ++input) {
        const float x = source == kPadding ? 0 : operands.x[at + input];
        sum += (x < 0 ? x * operands.slope : x) * filter[(tap * filters.inputs + input) * width];
      }
    });
    if (operands.addend) sum += operands.addend[pixel * results + result];
    operands.y[pixel * operands.y_stride + result] =
        std::min(std::max(sum, operands.clamp.low), operands.clamp.high);
  };
  const double nanoseconds = static_cast<double>(results) * depth;
  pool.for_ranges(pixels, nanoseconds, [&](size_t first, size_t last, size_t thread) {
    for (size_t i = first * results; i < last * results; ++i) compute(i / results, i % results);
    if (operands.finish) operands.finish({first, last - first, 0, results}, thread);
  });
}

}  // namespace onnxrun
