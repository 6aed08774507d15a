#pragma once

#include <vector>

#include "onnxrun/dtype.hpp"
#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// A quantised operator, and what is known of its inputs.
struct QuantizedNode {
  const Node& node;
  std::vector<ValueId> inputs;
  std::vector<DType> dtypes;
  /// Of the image, for convolution and pooling; 0 if it is not known.
  size_t rank = 0;
};

/// Spells the operator in the integer nodes of fused.hpp, or as a float operator between
/// DequantizeLinear and QuantizeLinear. Returns its output; kNoValue, with nothing added, for any
/// other operator or if too little is known.
ValueId lower_quantized(Builder& graph, const QuantizedNode& quantized);

}  // namespace onnxrun
