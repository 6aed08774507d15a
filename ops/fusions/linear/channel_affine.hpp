#pragma once

#include <vector>

#include "ops/fusions/operands.hpp"

namespace onnxrun {

/// scale * x + shift, with a scale and a shift for each channel, as gathered from a run of nodes.
class ChannelAffine {
 public:
  /// The identity on `value`.
  ChannelAffine(Editor& editor, ValueId value, const Channels& channels);

  /// Applies a constant with an element for each channel, or one for all.
  void add(const Tensor& shifts, double factor = 1);
  void multiply(double factor);
  /// Applies the node, which reads `value`, if it is such a map with moderate numbers.
  bool absorb(const Node& node);
  /// Applies as many as it can of the nodes that alone read `value`.
  void absorb_readers(bool may_scale = true);

  /// Empty if they are all one, and if nothing was added.
  std::vector<float> scales() const;
  std::vector<float> shifts() const;

  /// The last result.
  ValueId value;

 private:
  bool absorb_normalization(const Node& node);
  bool absorb_arithmetic(const Node& node);
  void apply(const std::vector<double>& scales, const std::vector<double>& shifts);
  bool apply_if_moderate(const std::vector<double>& scales, const std::vector<double>& shifts);

  Editor& editor_;
  Channels channels_;
  bool shifted_ = false;
  std::vector<double> scales_;
  std::vector<double> shifts_;
};

}  // namespace onnxrun
