#pragma once

// Exact 3 x 3 convolution of quantised values by Winograd's F(4,3), in 16-bit integers. That is a
// quarter of the multiplications, at half the rate of those of bytes or better.

#include "onnxrun/tensor.hpp"
#include "ops/kernels/quantized/integer_gemm.hpp"
#include "ops/kernels/quantized/patches.hpp"

namespace onnxrun {

class IntegerWinograd {
 public:
  struct Layer {
    size_t images;
    size_t channels;
    size_t filters;
  };

  /// Whether it applies, and is faster than the direct sum. Both give the same results.
  static bool pays(const Window& window, const Layer& layer, size_t threads);
  /// Transforms filters that pack() has laid out. The result is empty if their sums could be too
  /// large to recover.
  static Tensor transform(const Layer& layer, const std::byte* packed, bool is_signed,
                          PerColumn<uint8_t> zeros);

  IntegerWinograd(const Window& window, const Layer& layer, const std::byte* transformed);

  /// The images and the results have their channels last. how.b_zero is not used.
  void operator()(const uint8_t* images, const Requantization& how, std::byte* results,
                  Workspace& workspace) const;

 private:
  Layer layer_;
  Shape output_;
  const std::byte* transformed_;
  /// The pixels behind each tile of results.
  Patches tiles_;
};

}  // namespace onnxrun
