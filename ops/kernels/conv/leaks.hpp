#pragma once

// A tile's outputs share their arithmetic, so an input can leak into those whose window does not
// cover it. With widening it meets zero weights, and leaks if it is an infinity or NaN. With
// Winograd it cancels only up to rounding, and leaks if it dwarfs all that is in the window. Tiles
// where either may happen are computed again, directly.

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/plan.hpp"

namespace onnxrun {

/// Whether `count` floats, which may be unaligned, hold no infinity or NaN.
bool all_finite(const void* floats, size_t count);

/// Some neighbouring tiles of one band.
struct TileRun {
  /// The input lines behind the band, numbered as they are staged.
  std::span<const SourceLine> lines;
  /// How many of the band's output lines exist.
  size_t output_lines;
  Interval tiles;
};

/// The integers that find_leaks() needs in `peaks` for a run of this many tiles.
size_t peaks_size(const ConvPlan& plan, size_t tiles);
/// Sets a flag for each tile. It depends on that tile's inputs alone, however the runs are cut.
void find_leaks(const ConvPlan& plan, const Window& window, const float* x, const TileRun& run,
                int32_t* peaks, bool* leaks);

}  // namespace onnxrun
