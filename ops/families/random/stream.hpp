#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "runtime/base/seed.hpp"

namespace onnxrun {

/// SplitMix64. A draw is a hash of its position, so threads can share the work without changing it.
class Stream {
 public:
  explicit Stream(uint64_t seed) : state_(mix(seed)) {}

  /// The next `count` draws, which this stream then passes over.
  Stream take(size_t count) {
    const Stream taken = *this;
    state_ += count * kStep;
    return taken;
  }
  uint64_t bits(size_t position) const { return mix(state_ + position * kStep); }
  /// In [0, 1), on the finest even grid that T has there.
  template <class T>
  T uniform(size_t position) const {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    return static_cast<int64_t>(bits(position) >> (64 - kDigits)) / T{int64_t{1} << kDigits};
  }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;
  static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

}  // namespace onnxrun
