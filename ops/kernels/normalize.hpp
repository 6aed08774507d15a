#pragma once

// Softmax and the normalisations, for float and double. `y` may be `x` in all of them.

#include <cstdint>

#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// Normalises an [outer, length, inner] array along its middle axis.
template <class T>
struct Normalization {
  enum class Kind : uint8_t {
    softmax,
    log_softmax,
    /// (x - mean) / sqrt(variance + epsilon) * scale + bias
    standard,
    /// x / sqrt(mean of squares + epsilon) * scale + bias
    rms,
    l1,
    l2,
  };

  Kind kind;
  int64_t outer;
  int64_t length;
  int64_t inner;
  const T* x;
  T* y;

  // The rest is for `standard` and `rms`. Each pointer may be null.
  T epsilon = 0;
  /// An entry for each position along the axis, unless there are groups.
  const T* scale = nullptr;
  const T* bias = nullptr;
  /// [outer, inner]
  T* mean = nullptr;
  T* inverse_deviation = nullptr;
  /// If positive, row i is group i % groups, made of `channels` stretches that each have their own
  /// entry in `scale` and `bias`. Needs both of those, and an `inner` of 1.
  int64_t groups = 0;
  int64_t channels = 0;
};

void normalize(const Normalization<float>& task, ThreadPool& pool);
void normalize(const Normalization<double>& task, ThreadPool& pool);

/// y = (x - mean) * factor + bias over [outer, channels, inner], with parameters by channel.
template <class T>
struct FixedNormalization {
  int64_t outer;
  int64_t channels;
  int64_t inner;
  const T* x;
  T* y;
  const T* mean;
  const T* factor;
  const T* bias;
};

void normalize(const FixedNormalization<float>& task, ThreadPool& pool);
void normalize(const FixedNormalization<double>& task, ThreadPool& pool);

}  // namespace onnxrun
