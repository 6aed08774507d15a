#pragma once

// What operators need in order to work on operands whose axes are in another order.

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/base/function_ref.hpp"
#include "runtime/graph/graph.hpp"

namespace onnxrun {

inline constexpr int kUnknownRank = -1;

/// How one node depends on the order of axes.
struct NamedRule {
  enum class Kind : uint8_t {
    /// Not at all, through its first input.
    each,
    /// Not at all, through all its inputs, which may have lower ranks.
    broadcast,
    /// By an "axis" attribute.
    axis,
    /// By a list of axes, which is an attribute or the input `argument`.
    axes,
    /// By lists with an entry for each axis.
    pad,
    resize,
    tile,
  };

  Kind kind = Kind::each;
  uint8_t argument = 0;
  /// Whether all inputs are operands that follow the order, or only the first.
  bool all_inputs = false;
  /// The same for the outputs.
  bool all_outputs = false;
  /// Whether the axes that it names are missing from its output.
  bool drops_axes = false;
  /// A guess at the size of its output over that of its operands.
  float growth = 1;

  size_t operands(const Node& node) const { return all_inputs ? node.inputs.size() : 1; }
  size_t results(const Node& node) const { return all_outputs ? node.outputs.size() : 1; }
  bool is_elementwise() const { return kind == Kind::each || kind == Kind::broadcast; }
};

/// Empty for an operator that needs its axes as they are.
std::optional<NamedRule> find_axis_rule(const Node& node, Graph& graph);

/// The rank of each value that follows from the operators around it, otherwise kUnknownRank.
/// `rules` are those of the graph's nodes.
std::vector<int> infer_ranks(Graph& graph, const std::vector<std::optional<NamedRule>>& rules);

/// Whether a node's arguments are valid at this rank, and known well enough to be reordered.
bool can_reorder(const Node& node, const NamedRule& rule, int rank, Graph& graph);

/// The axes that a node of kind `axis` or `axes` names, resolved. It must pass can_reorder.
Shape named_axes(const Node& node, const NamedRule& rule, int rank, Graph& graph);

/// Rewrites a node's arguments for operands whose axis i has moved to places[i]. `gather` returns
/// the entries of a list at the given positions.
void reorder(Node& node, const NamedRule& rule, const Shape& places, Graph& graph,
             FunctionRef<ValueId(ValueId list, const std::vector<int64_t>& positions)> gather);

/// A Transpose's perm, if it has one and that is valid. Empty for any other node.
std::optional<Shape> transpose_order(const Node* node);

}  // namespace onnxrun
