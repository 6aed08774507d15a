#pragma once

// Shares out the sampling of many points between threads.

#include "ops/common/operator.hpp"
#include "ops/families/vision/channel_sampler.hpp"
#include "ops/families/vision/point_sampler.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {

/// Some consecutive points of one set, and what a thread needs to sample them.
template <class T>
struct Tile {
  size_t set;
  size_t first;
  size_t count;
  std::byte* tap_scratch;
  T* channel_scratch;
  size_t thread;
};

/// Calls `body` on each tile of `sets` sets of points in the first input.
template <class T>
void for_each_tile(const Run& run, const PointSampler<T>& sampler,
                   const ChannelSampler<T>& channels, size_t sets, size_t points,
                   FunctionRef<void(const Tile<T>&)> body) {
  constexpr size_t kTile = PointSampler<T>::kTile;
  const size_t tiles = ceil_div(points, kTile);
  const size_t threads = run.pool().threads();
  const size_t tap_bytes = sampler.scratch_bytes() * threads;
  std::byte* scratch =
      run.scratch(tap_bytes + checked_product(channels.scratch_size(threads), sizeof(T)));
  T* channel_scratch = reinterpret_cast<T*>(scratch + tap_bytes);
  channels.start(run.in<T>(0), channel_scratch, run.pool());
  const double cost = 0.2 * kTile * sampler.taps() * (run.shape(0)[1] + 8);
  run.pool().for_ranges(sets * tiles, cost, [&](size_t first, size_t last, size_t thread) {
    for (size_t tile = first; tile < last; ++tile) {
      const size_t point = tile % tiles * kTile;
      body({tile / tiles, point, std::min(kTile, points - point),
            scratch + thread * sampler.scratch_bytes(), channel_scratch, thread});
    }
  });
}

}  // namespace onnxrun
