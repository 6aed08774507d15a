// Conv and ConvTranspose as ONNX lays them out. Only float64 is computed here.

#include <algorithm>
#include <cmath>

#include "ops/common/channels_last.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/kernels/conv/lines.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

// Adds what one filter makes of one plane to another. Transposed, it flows against the window.
void add_filtered(const Window& window, bool transposed, const double* x, const double* filter,
                  double* y, SourceLine* lines) {
  const size_t inner = window.rank() - 1;
  const int64_t width = window.output[inner];
  const int64_t line_count = window.output.elements(0, inner);
  InterruptionMeter meter;
  for (int64_t line = 0; line < line_count; ++line) {
    meter.spend(width * window.kernel.elements());
    for (const SourceLine& source : std::span(lines, source_lines(window, line, lines))) {
      const double* weights = filter + source.tap * window.kernel[inner];
      for (int64_t position = 0; position < width; ++position) {
        const int64_t here = line * width + position;
        const Interval taps = window.taps_inside(inner, position);
        for (int64_t tap = taps.first; tap < taps.last; ++tap) {
          const int64_t there =
              source.line * window.input[inner] + window.source(inner, position, tap);
          y[transposed ? there : here] += weights[tap] * x[transposed ? here : there];
        }
      }
    }
  }
  // A Conv's padding is zeros, which add nothing unless a weight is not finite.
  const auto is_finite = [](double weight) { return std::isfinite(weight); };
  if (transposed || std::all_of(filter, filter + window.kernel.elements(), is_finite)) return;
  for (int64_t pixel = 0; pixel < line_count * width; ++pixel) {
    for_each_tap(window, pixel, [&](size_t tap, int64_t source) {
      if (source == kPadding) y[pixel] += filter[tap] * 0;
    });
  }
}

void convolve_doubles(Run& run, const ConvWeights& weights, const Window& window) {
  const size_t x_plane = run.shape(0).elements(2);
  const size_t y_plane = run.output(0).shape().elements(2);
  const size_t taps = window.kernel.elements();
  const size_t inputs = weights.filters.inputs;
  const size_t outputs = weights.results / weights.filters.groups;
  const size_t most_lines = x_plane * inputs == 0 ? 0 : max_source_lines(window);
  auto* lines = run.scratch<SourceLine>(checked_product(most_lines, run.pool().threads()));
  const auto compute_plane = [&](size_t plane, size_t thread) {
    const size_t result = plane % weights.results;
    double* y = run.out<double>(0) + plane * y_plane;
    std::fill_n(y, y_plane, run.has_input(2) ? run.in<double>(2)[result] : 0);
    for (size_t input = 0; x_plane > 0 && input < inputs; ++input) {
      const size_t filter = weights.transposed
                                ? (result / outputs * inputs + input) * outputs + result % outputs
                                : result * inputs + input;
      add_filtered(window, weights.transposed,
                   run.in<double>(0) + (plane / outputs * inputs + input) * x_plane,
                   run.in<double>(1) + filter * taps, y, lines + thread * most_lines);
    }
  };
  run.pool().for_ranges(run.output(0).size() / y_plane,
                        static_cast<double>(y_plane) * inputs * taps,
                        [&](size_t first, size_t last, size_t thread) {
                          for (size_t plane = first; plane < last; ++plane)
                            compute_plane(plane, thread);
                        });
}

template <bool kTransposed>
void infer_conv(const Infer& op) {
  if (const auto shape = convolved_shape(op, 1, kTransposed)) op.output(0, op.dtype(0), *shape);
}

Kernel convolve(Prepare& op, bool transposed) {
  const ConvWeights weights(op.attributes(), op.shape(1), transposed);
  const Window window = weights.window(op.attributes(), op.shape(0));
  if (op.dtype(0) != DType::float64) {
    Attributes attributes = op.attributes();
    attributes.set({"transposed", transposed ? 1 : 0});
    return run_channels_last(op, kFusedConv, std::move(attributes));
  }
  if (op.has_input(2)) weights.check_bias(op.shape(2));
  (transposed ? infer_conv<true> : infer_conv<false>)(op);
  return [weights, window](Run& run) { convolve_doubles(run, weights, window); };
}

Kernel conv(Prepare& op) { return convolve(op, false); }
Kernel conv_transpose(Prepare& op) { return convolve(op, true); }

constexpr OpRow kRows[] = {
    {"Conv",
     {1, 11, 22},
     conv,
     {.shape = infer_conv<false>, .role = Role::computes, .any_rank = true},
     "Transpose onnxrun:Conv onnxrun:Shuffle"},
    {"ConvTranspose",
     {1, 11, 22},
     conv_transpose,
     {.shape = infer_conv<true>, .role = Role::computes, .any_rank = true},
     "Transpose onnxrun:Conv"},
};

}  // namespace

std::span<const OpRow> conv_ops() { return selected<kRows>(); }

}  // namespace onnxrun
