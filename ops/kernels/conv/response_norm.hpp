#pragma once

#include <cstddef>

#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// y = x / (bias + scale * s) ^ power on [pixels, channels], where s sums the squares of a channel,
/// of `before` channels before it and of `after` channels after it.
struct ResponseNorm {
  size_t scratch_floats(size_t threads) const;
  void run(const float* x, float* y, float* scratch, ThreadPool& pool) const;

  size_t pixels;
  size_t channels;
  size_t before;
  size_t after;
  float bias;
  float scale;
  float power;
};

}  // namespace onnxrun
