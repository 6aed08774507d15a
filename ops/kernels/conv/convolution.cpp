#include "ops/kernels/conv/convolution.hpp"

#include <algorithm>

#include "ops/kernels/conv/direct.hpp"
#include "ops/kernels/conv/winograd.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

// Whether each output pixel reads just the input pixel in its own place.
bool is_pointwise(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.kernel[axis] != 1 || window.strides[axis] != 1 || window.pads_begin[axis] != 0) {
      return false;
    }
  }
  return window.input == window.output;
}

}  // namespace

Convolution::Convolution(const Filters& filters, size_t batch, const Window& window,
                         WeightTraits traits, bool leaky, size_t threads)
    : window_(squeezed(window)),
      pixels_(batch * window.output.elements()),
      plan_(filters, batch, window_, {}) {
  if (filters.is_depthwise()) {
    depthwise_.emplace(Stencil::Kind::weighted, batch, filters.groups * filters.outputs, window_);
    if (filters.outputs > 1)
      copies_bytes_ = round_up(
          batch * window.input.elements() * depthwise_->channels * sizeof(float), kAlignment);
    scratch_bytes_ = copies_bytes_ + depthwise_->scratch_bytes(threads);
  } else if (filters.inputs > 0 && (leaky || !is_pointwise(window_))) {
    plan_ = ConvPlan::fastest(filters, batch, window_, traits);
    pipeline_.emplace(plan_, window_, threads);
    scratch_bytes_ = pipeline_->scratch_bytes();
  }
}

int64_t Convolution::weights_format() const {
  const ConvMethod& method = plan_.method;
  if (method.is_direct() || plan_.transforms_in_cache()) return 0;
  // Squeezing decides which axis is the inner one.
  size_t format = window_.kernel.back() * (kMaxPanelWidth + 1) + method.widening;
  if (method.widening > 1) format += window_.strides.back() << 40;
  return (format * (kMaxPoints + 1) + method.outer_points) * (kMaxPoints + 1) + method.inner_points;
}

bool Convolution::needs_finite_filters(Padding padding) const {
  // A stencil skips some or all of the padding, and the pipeline stages zeros for it.
  return depthwise_ || (pipeline_ && padding == Padding::nothing);
}

void Convolution::run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const {
  if (operands.non_finite)
    return convolve_non_finite(plan_.filters, window_, operands, pixels_, pool);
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
