#include "ops/kernels/conv/convolution.hpp"

#include <algorithm>

#include "ops/kernels/conv/im2col.hpp"
#include "ops/kernels/conv/non_finite.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

// Leaves out the taps that never reach the image, as under a dilation beyond its size, if that
// saves enough to be worth a copy of the others.
Window trimmed(const Window& whole, Shape& first_tap) {
  Window window = whole;
  first_tap = Shape::filled(window.rank(), 0);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Interval taps = {whole.taps_inside(axis, whole.output[axis] - 1).first,
                           whole.taps_inside(axis, 0).last};
    if (taps.size() <= 0) continue;
    first_tap[axis] = taps.first;
    window.kernel[axis] = taps.size();
    window.pads_begin[axis] -= taps.first * whole.dilations[axis];
    if (taps.size() == 1) window.dilations[axis] = 1;
  }
  return 4 * window.kernel.elements() <= 3 * whole.kernel.elements() ? window : whole;
}

Filters with_taps(Filters filters, const Window& window) {
  filters.taps = window.kernel.elements();
  return filters;
}

}  // namespace

Convolution::Convolution(const Filters& filters, size_t batch, const Window& window,
                         WeightTraits traits, bool leaky, size_t threads)
    : given_filters_(filters),
      given_window_(window),
      pixels_(batch * window.output.elements()),
      window_(traits.constant && !filters.is_depthwise() ? trimmed(window, first_tap_) : window),
      traits_(traits),
      plan_(with_taps(filters, window_), batch, squeezed(window_), {}) {
  kept_taps_ = window_.kernel;
  window_ = squeezed(window_);
  if (filters.is_depthwise()) {
    depthwise_.emplace(Stencil::Kind::weighted, batch, filters.groups * filters.outputs, window_);
    if (filters.outputs > 1)
      copies_bytes_ = round_up(
          checked_product(batch, window.input.elements(), depthwise_->channels, sizeof(float)),
          kAlignment);
    scratch_bytes_ = copies_bytes_ + depthwise_->scratch_bytes(threads);
  } else if (filters.inputs > 0 && (leaky || !is_pointwise(window_))) {
    plan_ = ConvPlan::fastest(plan_.filters, batch, window_, traits);
    pipeline_.emplace(plan_, window_, threads);
    scratch_bytes_ = pipeline_->scratch_bytes();
  }
}

double Convolution::share_of_direct_time() const {
  if (!fits_bands(given_filters_, window_) || is_trimmed()) return 0;
  if (plan_.method.is_direct()) return 1;
  const size_t batch = pixels_ / window_.output.elements();
  // That cost also charges for deriving weights, and banded products have some of their own.
  constexpr double kRunningShare = 0.7;
  return kRunningShare * plan_.cost(traits_) /
         ConvPlan(plan_.filters, batch, window_, {}).cost(traits_);
}

void Convolution::run_in_bands(const PackedMatrix& filters, const ConvOperands& operands,
                               float* scratch, ThreadPool& pool) const {
  convolve_in_bands(filters, window_, pixels_, operands, scratch, pool);
}

std::string Convolution::weights_format() const {
  std::string format;
  if (is_trimmed())
    format = fmt::format("taps {} from {}; ", to_string(kept_taps_), to_string(first_tap_));
  if (!is_transformed()) return format;
  // Squeezing decides which axis is the inner one.
  const ConvMethod& method = plan_.method;
  return fmt::format("{}{} x {} points, {} wide, on lines of {} taps and stride {}", format,
                     method.outer_points, method.inner_points, method.widening,
                     window_.kernel.back(), window_.strides.back());
}

size_t Convolution::derived_size() const {
  return trimmed_size() + (is_transformed() ? plan_.weights_size() : 0);
}

void Convolution::derive(const float* packed, float* derived) const {
  if (is_trimmed()) {
    copy_taps(given_filters_, given_window_.kernel, first_tap_, kept_taps_, packed, derived);
    packed = derived;
  }
  if (is_transformed()) derive_weights(plan_, window_, packed, derived + trimmed_size());
}

bool Convolution::needs_finite_filters(Padding padding) const {
  // Stencils and trimming skip padding, and the pipeline stages zeros for it.
  return depthwise_ || is_trimmed() || (pipeline_ && padding == Padding::nothing);
}

void Convolution::run(ConvOperands operands, std::byte* scratch, ThreadPool& pool) const {
  if (operands.non_finite)
    return convolve_non_finite(given_filters_, given_window_, operands, pixels_, pool);
  if (is_trimmed()) {
    operands.filters = operands.weights;
    if (is_transformed()) operands.weights += trimmed_size();
  }
  if (depthwise_) return run_depthwise(operands, scratch, pool);
  if (pipeline_) return pipeline_->run(operands, scratch, pool);
  run_pointwise(operands, pool);
}

void Convolution::run_depthwise(ConvOperands operands, std::byte* scratch, ThreadPool& pool) const {
  if (copies_bytes_ > 0) {
    const auto copies = static_cast<int64_t>(plan_.filters.outputs);
    const int64_t count = depthwise_->batch * window_.input.elements() * plan_.filters.groups;
    const CopyAxis axes[] = {{count, 1, copies}, {copies, 0, 1}};
    StridedCopy(DType::float32, axes)(operands.x, scratch, pool);
    operands.x = reinterpret_cast<float*>(scratch);
  }
  depthwise_->run(operands, scratch + copies_bytes_, pool);
}

void Convolution::run_pointwise(const ConvOperands& operands, ThreadPool& pool) const {
  const Filters& filters = plan_.filters;
  const size_t channels = filters.groups * filters.inputs;
  const size_t results = filters.groups * filters.outputs;
  const size_t matrix_size = plan_.matrix_size();
  const auto product_of = [&](size_t group, size_t row, size_t rows) {
    const float* a = operands.x + row * channels + group * filters.inputs;
    return group_product(filters, operands, group, row, rows, a, channels);
  };
  const size_t pixels = plan_.rows();
  if (filters.groups == 1) {
    Product product = product_of(0, 0, pixels);
    product.finish = operands.finish;
    return multiply(product, pool);
  }
  // The groups of a pixel share cache lines, so a few rows go through all groups together.
  constexpr size_t kRows = 24;
  constexpr double kNanosecondsPerWeight = 0.008;
  const size_t bands = std::max<size_t>(pixels / kRows, 1);
  const double cost = kNanosecondsPerWeight * kRows * filters.groups * matrix_size;
  pool.for_ranges(bands, cost, [&](size_t first, size_t last, size_t thread) {
    for (size_t band = first; band < last; ++band) {
      const size_t row = band * kRows;
      const size_t rows = band + 1 == bands ? pixels - row : kRows;
      for (size_t group = 0; group < filters.groups; ++group)
        multiply(product_of(group, row, rows));
      if (operands.finish) operands.finish({row, rows, 0, results}, thread);
    }
  });
}

}  // namespace onnxrun
