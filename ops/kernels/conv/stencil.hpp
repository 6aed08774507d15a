#pragma once

// Windows that treat each channel of a channels-last image on its own: depthwise convolution and
// pooling.

#include <cstddef>
#include <cstdint>

#include "onnxrun/dtype.hpp"
#include "ops/kernels/conv/operands.hpp"
#include "ops/kernels/window.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

struct Stencil {
  enum class Kind : uint8_t {
    /// The weights are a packed [taps, channels] matrix.
    weighted,
    /// NaN is passed over.
    maximum,
    mean,
    /// A mean that counts the pads as zeros.
    padded_mean,
  };

  /// A tile is one vector of channels of this many neighbours, whose windows share their loads.
  static constexpr int64_t kPixels = 8;

  /// A maximum that is_narrow() may also be of int8 or uint8, which x and y then point to.
  Stencil(Kind kind, size_t batch, size_t channels, const Window& window,
          DType dtype = DType::float32);

  size_t scratch_bytes(size_t threads) const;
  /// Ignores the `slope`. Pooling uses only x and y, which is then dense.
  void run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const;

  Kind kind;
  DType dtype;
  size_t batch;
  size_t channels;
  size_t taps;
  Window window;
};

}  // namespace onnxrun
