#pragma once

// The passes for quantised and 16-bit models. They run before constants are folded, which would
// turn their small weights into float32.

#include <optional>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Fuses dynamic quantisation and groups of DequantizeLinear, an
/// operator and QuantizeLinear into integer nodes, and packs all their weights.
void fuse_quantized(Graph& graph, const Registry& registry);

/// Has a network with float16 or bfloat16 weights compute in float32 throughout, while the weights
/// of its matrix products stay as they are.
void widen_half_networks(Graph& graph, const Registry& registry);

// Their steps.

/// Fuses the group around an operator, if it is in one.
void fuse_qdq_group(Editor& editor, Node& node);
/// Packs the weights of a MatMulNBits, or of a MatMul or Gemm by dequantised constants.
/// Returns whether it replaced the node.
bool compress_weights(Editor& editor, const Node& node);

/// A MatMul, or a Gemm that is only that and perhaps a bias for each column.
struct PlainProduct {
  bool transposed = false;
  ValueId bias = kNoValue;
};
/// `weights` is the shape of its second input.
std::optional<PlainProduct> as_plain_product(Editor& editor, const Node& node,
                                             const Shape& weights);
/// If `value` is only added to a tensor of shape [columns]: moves it on to that sum, and returns
/// the tensor.
ValueId absorb_bias(Editor& editor, ValueId& value, int64_t columns);

}  // namespace onnxrun
