#pragma once

#include <optional>

#include <cstddef>
#include <string>

#include "ops/kernels/conv/transposed.hpp"
#include "runtime/graph/attributes.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// The weights of a Conv or a ConvTranspose. The latter is computed as a Conv of stride one, whose
/// sets of output channels StridedConvTranspose spreads over the result.
class ConvWeights {
 public:
  /// Throws unless the shape and the attributes are valid.
  ConvWeights(const Attributes& attributes, const Shape& shape, bool transposed);

  void check_bias(const Shape& bias) const;
  /// The operator's window over a [batch, channels, spatial...] input; throws if it does not fit.
  Window window(const Attributes& attributes, const Shape& input) const;
  /// The window of the Conv that is computed, from the operator's.
  Window computed_window(const Window& window) const;

  /// The floats that pack() needs in `temporary`.
  size_t temporary_size() const;
  /// Writes packed_size(filters) floats. `source` may be unaligned; `scales` is null, or has a
  /// factor for each of the `results`.
  void pack(const std::byte* source, const float* scales, float* temporary, float* packed) const;
  /// The same as a new tensor, from float32 weights, and its description for the WeightStore.
  Tensor packed(const Tensor& source, const float* scales) const;
  std::string layout() const;

  bool transposed;
  /// The operator's output channels.
  int64_t results;
  /// The positions of a result within its strides.
  size_t phases = 1;
  Spreading spreading = Spreading::phases;
  /// Those of the Conv that is computed. A group's outputs are [sets, channels].
  Filters filters;

 private:
  void rearrange(const std::byte* source, const float* scales, float* target) const;

  size_t sets_ = 1;
  Shape shape_;
  Window settings_;
  Shape computed_kernel_;
};

/// The shape of a convolution of the first input, in ONNX's layout, with the input `weights`.
/// Nothing if the rank of neither is known.
std::optional<Shape> convolved_shape(const Infer& op, size_t weights, bool transposed);

}  // namespace onnxrun
