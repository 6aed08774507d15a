#include "ops/kernels/conv/plan.hpp"

#include <algorithm>
#include <cmath>

#include "ops/kernels/conv/winograd.hpp"
#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {
namespace {

// Rounding errors grow with the points, and those of two axes multiply.
constexpr size_t kMaxPointsOfTwoAxes = 8;
// Below this many cycles a convolution is not worth a second set of weights.
constexpr double kLeastTransformedCost = 8000;

bool allows_winograd(const Window& window, size_t axis, size_t points) {
  return points == 1 || (window.strides[axis] == 1 && window.kernel[axis] > 1 &&
                         window.kernel[axis] < static_cast<int64_t>(points));
}

bool every_window_holds_a_pixel(const Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.taps_inside(axis, 0).size() == 0 ||
        window.taps_inside(axis, window.output[axis] - 1).size() == 0 ||
        window.dilations[axis] > window.input[axis]) {
      return false;
    }
  }
  return true;
}

bool allows(const Filters& filters, const Window& window, ConvMethod method) {
  const size_t inner = window.rank() - 1;
  if (method.outer_points > 1 && window.rank() != 2) return false;
  if (std::min(method.outer_points, method.inner_points) > 1 &&
      std::max(method.outer_points, method.inner_points) > kMaxPointsOfTwoAxes) {
    return false;
  }
  if (method.widening > 1 && (filters.groups > 1 || window.dilations[inner] > 1 ||
                              window.strides[inner] > window.kernel[inner])) {
    return false;
  }
  return allows_winograd(window, 0, method.outer_points) &&
         allows_winograd(window, inner, method.inner_points);
}

}  // namespace

ConvPlan::ConvPlan(const Filters& filters, size_t batch, const Window& window, ConvMethod method)
    : filters(filters), method(method) {
  const size_t inner = window.rank() - 1;
  if (method.outer_points > 1) {
    band_lines = method.outer_points - window.kernel[0] + 1;
    const size_t dilation = window.dilations[0];
    bands = batch * ceil_div<size_t>(window.output[0], band_lines * dilation) * dilation;
    staged_lines = method.outer_points;
    outer_taps = 1;
  } else {
    band_lines = 1;
    bands = batch * window.output.elements(0, inner);
    staged_lines = outer_taps = window.kernel.elements(0, inner);
  }
  if (method.inner_points > 1) {
    // A dilated filter is an ordinary one on every so many pixels.
    tile_rows = window.dilations[inner];
    advance = tile_outputs = (method.inner_points - window.kernel[inner] + 1) * tile_rows;
    span = method.inner_points * tile_rows;
    inner_taps = 1;
  } else {
    tile_rows = 1;
    tile_outputs = method.widening;
    advance = method.widening * window.strides[inner];
    span = advance - window.strides[inner] + window.extent(inner);
    inner_taps = method.widening > 1 ? span : window.kernel[inner];
  }
  tiles = ceil_div<size_t>(window.output[inner], tile_outputs);
  depth = outer_taps * inner_taps * filters.inputs;
  columns = method.widening * filters.outputs;
}

size_t ConvPlan::matrix_size() const { return packed_size(depth, columns); }

bool ConvPlan::transforms_in_cache() const {
  constexpr size_t kLeastFloats = 256 << 10;
  constexpr size_t kMostRows = 96;
  // With two axes the transform takes half as long as the products themselves.
  return method.inner_points > 1 && staged_lines == 1 && filters.groups == 1 &&
         weights_size() > kLeastFloats && rows() <= kMostRows;
}

double ConvPlan::cost(WeightTraits traits) const {
  // In cycles, measured on recent x86 cores.
  constexpr double kMultiplyAdd = 0.5;
  constexpr double kNarrowMultiplyAdd = 0.65;
  constexpr double kStoredVector = 2.5;
  constexpr double kCall = 60;
  constexpr double kStreamedFloat = 0.35;
  // Transformed weights also crowd the caches, and take memory and time at the first run.
  constexpr double kDerivedFloat = 0.6;
  // Only small ones are kept for sizes that have passed, so a large one may serve just one run.
  constexpr double kPassingFloat = 1.4;
  constexpr double kMostKeptFloats = 1 << 20;
  constexpr double kDerivingFloat = 0.5;
  constexpr double kTransformedVector = 4.5;

  const double lanes = float_lanes();
  const double vectors = ceil_div(columns, float_lanes());
  const double all_tiles = static_cast<double>(bands) * tiles;
  const double all_rows = std::max(all_tiles * tile_rows, 3.0);
  const double products = static_cast<double>(points()) * filters.groups;
  const double weights = products * depth * vectors * lanes;
  const double arithmetic =
      products *
      (kCall + all_rows * vectors * depth * (vectors == 1 ? kNarrowMultiplyAdd : kMultiplyAdd));
  const double packed =
      static_cast<double>(filters.groups) * filters.taps * filters.inputs * vectors * lanes;
  const double streaming = (transforms_in_cache() ? packed : weights) * kStreamedFloat;

  const double channels = static_cast<double>(filters.groups) * filters.inputs;
  const double results = static_cast<double>(filters.groups) * filters.outputs;
  double stored =
      all_tiles * staged_lines * advance * channels / lanes + products * all_rows * vectors;
  if (method.inner_points > 1) {
    stored +=
        all_tiles * staged_lines * (method.inner_points * std::ceil(tile_rows * channels / lanes));
    stored += all_tiles * method.outer_points * tile_outputs / tile_rows *
              std::ceil(tile_rows * results / lanes);
  }
  double deriving = 0;
  if (!method.is_direct()) {
    stored += all_tiles * band_lines * tile_outputs * results / lanes;
    const bool passing = traits.sizes_vary && weights > kMostKeptFloats;
    deriving = weights * (transforms_in_cache() ? kTransformedVector / lanes
                          : !traits.constant    ? kDerivingFloat
                          : passing             ? kPassingFloat
                                                : kDerivedFloat);
  }
  // Looking for leaks takes as long as storing a vector, for each pixel and group of a line or two.
  if (points() > 1) stored += all_tiles * span * filters.groups;
  const double calls =
      static_cast<double>(bands) * staged_lines * (method.inner_points > 1 ? 3 : 1);
  return std::max(arithmetic, streaming) + std::min(arithmetic, streaming) / 3 +
         stored * kStoredVector + calls * kCall / 2 + deriving;
}

ConvPlan ConvPlan::fastest(const Filters& filters, size_t batch, const Window& window,
                           WeightTraits traits) {
  // find_leaks() needs the latter.
  const bool winograd = traits.allow_winograd && every_window_holds_a_pixel(window);
  ConvPlan best(filters, batch, window, {});
  // Ties go to the direct method, which rounds least.
  double least = 0.9 * best.cost(traits);
  if (least < kLeastTransformedCost || filters.taps == 1) return best;
  const auto consider = [&](ConvMethod method) {
    if (!allows(filters, window, method)) return;
    if (!winograd && method.outer_points * method.inner_points > 1) return;
    const ConvPlan plan(filters, batch, window, method);
    const double cost = plan.cost(traits);
    if (cost >= least) return;
    best = plan;
    least = cost;
  };
  constexpr size_t kPoints[] = {1, 4, 6, 8, kMaxPoints};
  for (const size_t outer : kPoints) {
    for (const size_t inner : kPoints) consider({outer, inner, 1});
    for (size_t width = float_lanes(); width <= panel_width(); width += float_lanes()) {
      if (width >= 2 * filters.outputs) consider({outer, 1, width / filters.outputs});
    }
  }
  return best;
}

}  // namespace onnxrun
