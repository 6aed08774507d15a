#pragma once

// What IntegerWinograd shares with its kernels for each instruction set.

#include "ops/kernels/quantized/integer_winograd.hpp"

namespace onnxrun::integer_winograd {

// A tile's results and its points, along one axis.
inline constexpr size_t kSide = 4;
inline constexpr size_t kSpan = kSide + 2;
inline constexpr size_t kPoints = kSpan * kSpan;
/// The groups of kIntegerTileRows tiles that share a pass over the weights. Their sums take 270 KB
/// at most.
inline constexpr size_t kMostGroups = 5;

/// The transformed pixels of a tile are [points, padded channels].
inline size_t padded(size_t channels) { return round_up(channels, kAlignment / sizeof(int16_t)); }

/// Some tiles, and where their results go.
struct TileBlock {
  struct Corner {
    size_t pixel;
    size_t rows;
    size_t columns;
  };

  IntegerWinograd::Layer layer;
  const Requantization& how;
  /// [panels, points, pairs of channels] steps.
  const std::byte* weights;
  size_t tiles;
  const uint8_t* const* pixels;
  const Corner* corners;
  std::byte* results;
  size_t line;
  int16_t* points;
  std::byte* sums;
};

}  // namespace onnxrun::integer_winograd
