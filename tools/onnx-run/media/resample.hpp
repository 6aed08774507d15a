#pragma once

// Changing the size of an image and the rate of a sound.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace onnxrun::cli {

/// One axis of an image: its `source` pixels become `resized`, of which `count` from `first` on are
/// wanted.
struct Stretch {
  int64_t source;
  int64_t resized;
  int64_t first;
  int64_t count;
};

/// Fills a row of one channel.
using RowReader = std::function<void(int64_t row, std::span<float> levels)>;

/// The wanted part of one channel. As in Pillow, it averages where it shrinks, and rounds to whole
/// levels from 0 to `greatest` after each axis.
std::vector<float> resize(const RowReader& read, Stretch rows, Stretch columns, bool bicubic,
                          float greatest);

/// The same sound at another rate, without the frequencies that the lower one cannot hold.
std::vector<float> resample(std::span<const float> samples, int64_t from, int64_t to);

}  // namespace onnxrun::cli
