#pragma once

#include <optional>
#include <vector>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// scale * x + shift, with a scale and a shift for each channel, as gathered from a run of nodes.
class ChannelAffine {
 public:
  /// The identity on `value`, whose channel axis has `trailing` axes after it. `rank` is the
  /// value's, or 0 if that is unknown.
  ChannelAffine(Editor& editor, ValueId value, size_t channels, size_t trailing, size_t rank);

  /// Applies a constant with an element for each channel, or one for all.
  void add(const Tensor& shifts, double factor = 1);
  void multiply(double factor);
  /// Applies the node, which reads `value`, if it is such a map with finite scales.
  bool absorb(const Node& node);
  /// Applies as many as it can of the nodes that alone read `value`.
  void absorb_readers();
  /// Whether a constant of this shape varies along the channel axis at most.
  bool is_per_channel(const Shape& shape) const;

  /// Empty if they are all one, and if nothing was added.
  std::vector<float> scales() const;
  std::vector<float> shifts() const;

  /// The last result.
  ValueId value;
  /// The largest rank of the constants, to which they raise the result's.
  size_t least_rank = 0;

 private:
  bool absorb_normalization(const Node& node);
  bool apply(const std::vector<double>& scales, const std::vector<double>& shifts);

  Editor& editor_;
  size_t trailing_;
  size_t rank_;
  bool shifted_ = false;
  std::vector<double> scales_;
  std::vector<double> shifts_;
};

}  // namespace onnxrun
