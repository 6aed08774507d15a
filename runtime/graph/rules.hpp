#pragma once

// What an operator tells the passes about itself, beside its row. One that says nothing, such as a
// custom operator, is left alone.

#include <cstddef>
#include <cstdint>

#include "onnxrun/dtype.hpp"

namespace onnxrun {

class Infer;
struct Graph;
struct Node;

/// How a node works on operands whose axes are in another order, so that a Transpose can move
/// through it.
struct AxisRule {
  enum class Kind : uint8_t {
    /// It cannot.
    fixed,
    /// As it is. Operands may have lower ranks, and broadcast.
    elementwise,
    /// With another "axis" attribute.
    axis,
    /// With another list of axes, which is the attribute "axes" or the input `argument`.
    axes,
    /// With its lists reordered; see `entries`. Where it names axes, as for `axes`.
    lists,
  };

  Kind kind = Kind::fixed;
  uint8_t argument = 0;
  /// How many entries the inputs 1, 2 and 3 have for each axis, such as 2 for the pads of Pad.
  uint8_t entries[3] = {};
  /// Whether all inputs are operands that follow the order, or only the first.
  bool all_inputs = false;
  /// The same for the outputs.
  bool all_outputs = false;
  /// Whether the axes that it names are missing from its output.
  bool drops_axes = false;
  /// A guess at the size of its output over that of its operands.
  float growth = 1;
};

/// What an operator does to the numbers in its operands.
enum class Role : uint8_t {
  /// Anything, for all that the passes know: it may compare them, or use them as indices.
  other,
  /// It changes only the first input's shape.
  reshapes,
  /// Each result is one of the first input's elements, or for Concat any input's, chosen by its
  /// position.
  moves,
  /// Each result is the largest or least of some elements of the first input.
  ranks,
  /// It rounds nothing, like Neg, Max or Where, so rounding before it or after it is the same.
  exact,
  /// Arithmetic in its operands' type, where a small change to them makes a small one to the
  /// result.
  computes,
};

struct Rules {
  /// States the outputs' shapes. Called before a run, once the rank of every input is known.
  void (*shape)(const Infer& op) = nullptr;
  AxisRule (*axes)(const Node& node, const Graph& graph) = nullptr;
  Role role = Role::other;
  /// Whether `shape` is also called for inputs of unknown rank, and asks Infer::has_rank itself.
  bool any_rank = false;
  /// The first output's type, where neither the schema nor an attribute gives it.
  DType (*type)(const Node& node, const Graph& graph) = nullptr;
};

/// For Rules::axes, where the answer is the same for every node.
template <AxisRule kRule>
AxisRule always(const Node& /*node*/, const Graph& /*graph*/) {
  return kRule;
}

}  // namespace onnxrun
