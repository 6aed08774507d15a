#pragma once

#include <cstddef>

#include "ops/kernels/conv/plan.hpp"
#include "runtime/graph/attributes.hpp"

namespace onnxrun {

/// The weights of a Conv or a ConvTranspose. The latter is computed as a Conv of stride one, which
/// has a set of output channels for each phase: each position of a result within its strides.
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

  bool transposed;
  /// The operator's output channels.
  int64_t results;
  size_t phases = 1;
  /// Those of the Conv that is computed. A group's outputs are [phases, channels].
  Filters filters;

 private:
  void rearrange(const std::byte* source, const float* scales, float* target) const;

  Shape shape_;
  Window settings_;
  Shape computed_kernel_;
};

/// a / b rounded down, for a positive b.
inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace onnxrun
