#pragma once

// Winograd's minimal filtering along one axis. With n points, n multiplications give n - r + 1
// outputs of a filter with r taps. The points are 0, then pairs +p and -p, then infinity. With one
// "point" the transforms are plain copies.

#include <array>
#include <cstddef>
#include <span>

#include "ops/kernels/gemm/gemm.hpp"

namespace onnxrun {

/// Chosen to magnify rounding errors least.
inline constexpr std::array<float, 4> kWinogradPairs = {1, 2, 0.5, 0.75};
inline constexpr size_t kMaxPoints = 2 * kWinogradPairs.size() + 2;
/// The point +1 goes into every output with a factor of one, so a bias can be added to it.
inline constexpr size_t kBiasPoint = 1;

/// The factor of one of a filter's `taps` in its transform at a point.
float filter_factor(size_t points, size_t point, size_t taps, size_t tap);

/// Mixes some lines of a filter into one, and turns that line's taps into points. Each tap is a row
/// of `length` floats, which is a multiple of float_lanes().
struct FilterTransform {
  const float* source;
  size_t line_stride;
  std::span<const float> line_factors;
  size_t tap_stride;
  size_t taps;
  /// As [taps, kMaxPoints].
  const float* tap_factors;
  float* target;
  size_t point_stride;
  size_t length;
};
void transform_filter(size_t points, const FilterTransform& transform);

/// From a row of `length` floats for each input position to one for each point, `repeats` times.
struct InputTransform {
  const float* sources[kMaxPoints];
  float* target;
  size_t point_stride;
  size_t length;
  size_t repeats = 1;
  size_t source_step = 0;
  size_t target_step = 0;
  /// Negative inputs are first multiplied by this, which is in (0, 1].
  float slope = 1;
};
void transform_input(size_t points, const InputTransform& transform);

/// From a row for each point to the first `kept` of `outputs` rows, `repeats` times.
struct OutputTransform {
  const float* source;
  size_t point_stride;
  size_t outputs;
  size_t kept;
  float* target;
  size_t output_stride;
  size_t length;
  size_t repeats = 1;
  size_t source_step = 0;
  size_t target_step = 0;
  /// Null, or rows to add, which step as the source does.
  const float* addend = nullptr;
  size_t addend_stride = 0;
  Clamp clamp = {};
};
void transform_output(size_t points, const OutputTransform& transform);

}  // namespace onnxrun
