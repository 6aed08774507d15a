#pragma once

// Rewrites a node for operands whose axes are in another order, as its AxisRule says.

#include <optional>
#include <span>

#include "runtime/graph/builder.hpp"
#include "runtime/graph/op_row.hpp"

namespace onnxrun {

/// Empty for a node that needs its axes as they are.
std::optional<AxisRule> find_axis_rule(const Node& node, const Graph& graph);

/// The inputs and outputs that follow the order.
inline std::span<const ValueId> operands_of(const Node& node, const AxisRule& rule) {
  return std::span(node.inputs).first(rule.all_inputs ? node.inputs.size() : 1);
}
inline std::span<const ValueId> results_of(const Node& node, const AxisRule& rule) {
  return std::span(node.outputs).first(rule.all_outputs ? node.outputs.size() : 1);
}

/// Whether a node's arguments are valid at this rank, and known well enough to be reordered.
bool can_reorder(const Node& node, const AxisRule& rule, int rank, Graph& graph);

/// The axes that a node of kind `axis` or `axes` names, resolved. It must pass can_reorder.
Shape named_axes(const Node& node, const AxisRule& rule, int rank, Graph& graph);

/// Rewrites a node's arguments for operands whose axis i has moved to places[i].
void reorder(Node& node, const AxisRule& rule, const Shape& places, Builder& builder);

/// A Transpose's perm, if it has one and that is valid. Empty for any other node.
std::optional<Shape> transpose_order(const Node* node);

}  // namespace onnxrun
