#pragma once

// How a convolution is turned into matrix products. docs/kernels.md explains the terms.

#include <cstddef>
#include <cstdint>

#include "ops/kernels/window.hpp"

namespace onnxrun {

/// The sizes of a convolution's weights.
struct Filters {
  size_t groups = 1;
  /// The channels of one group.
  size_t inputs = 0;
  size_t outputs = 0;
  size_t taps = 1;

  /// Each channel is filtered on its own, into too few outputs to fill a vector.
  bool is_depthwise() const { return groups > 1 && inputs == 1 && outputs <= 8; }
};

/// The choices for a convolution that is not depthwise.
struct ConvMethod {
  /// Winograd points along the outer axis of an image and along the inner one; 1 for none.
  size_t outer_points = 1;
  size_t inner_points = 1;
  /// The neighbouring pixels that one row of a product yields, to fill vectors when channels are
  /// few.
  size_t widening = 1;

  bool is_direct() const { return outer_points * inner_points * widening == 1; }
};

/// What the choice of a method may rely on.
struct WeightTraits {
  /// Otherwise they are transformed on every run.
  bool constant = false;
  /// They are finite, and nothing depends on how exactly their sums come out.
  bool allow_winograd = false;
  /// The image's size may change from run to run, and with it the method.
  bool sizes_vary = false;
};

/// The sizes that follow from a method.
struct ConvPlan {
  ConvPlan(const Filters& filters, size_t batch, const Window& window, ConvMethod method);

  /// The plan with the least estimated time. It does not depend on the number of threads, and so
  /// neither do the results.
  static ConvPlan fastest(const Filters& filters, size_t batch, const Window& window,
                          WeightTraits traits);

  size_t points() const { return method.outer_points * method.inner_points; }
  size_t rows() const { return bands * tiles * tile_rows; }
  /// The floats in the packed matrix of one point and group, and in them all.
  size_t matrix_size() const;
  size_t weights_size() const { return points() * filters.groups * matrix_size(); }
  /// Whether the weights are transformed during each run, a cache-sized piece at a time. Kept, they
  /// would take several times the memory of the filters, and as long to fetch as to make.
  bool transforms_in_cache() const;
  /// The estimated time in cycles.
  double cost(WeightTraits traits) const;

  Filters filters;
  ConvMethod method;

  // A band is the output lines that come from one set of staged lines.
  size_t bands;
  size_t band_lines;
  size_t staged_lines;

  // A tile is the part of a band that makes `tile_rows` rows of each product. It yields
  // `tile_outputs` pixels from `span` input pixels, and the next tile starts `advance` further on.
  size_t tiles;
  size_t tile_rows;
  size_t tile_outputs;
  size_t span;
  size_t advance;

  // One product's matrix is [outer_taps * inner_taps * filters.inputs, columns].
  size_t outer_taps;
  size_t inner_taps;
  size_t depth;
  size_t columns;
};

}  // namespace onnxrun
