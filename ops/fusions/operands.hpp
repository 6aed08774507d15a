#pragma once

// Small questions that several passes ask about a node's operands and readers.

#include <optional>

#include "ops/kernels/gemm/gemm.hpp"
#include "runtime/graph/sizes.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// The operand of a binary node that is not `value`.
inline ValueId other_operand(const Node& node, ValueId value) {
  return node.inputs[node.inputs[0] == value ? 1 : 0];
}

/// False for a node that only asks for shapes.
inline bool reads_elements(const Node* node) { return node->row->purity != Purity::shape_only; }

inline Role role_of(const Node& node) { return node.row->rules().role; }

/// Whether the node's first input is known to be float32, or a narrower float that can be cast.
bool computes_in_float(const Editor& editor, const Node& node);

/// The value of a constant that is one number.
std::optional<double> constant_scalar(const Editor& editor, ValueId value);

/// The bounds of a Relu, or of a Clip if they are constant.
std::optional<Clamp> clamp_of(const Editor& editor, const Node& node);

/// Where a tensor has its channels.
struct Channels {
  /// Whether an operand of this shape varies along that axis at most, and adds no axis.
  bool fits(const Shape& operand) const;

  int64_t count;
  /// The number of axes after theirs.
  size_t trailing = 0;
  /// The tensor's rank, or as much of it as is certain.
  size_t rank = 1;
};

/// If `node` adds, subtracts, multiplies or divides `value` by one number for each channel or for
/// all, that operand. Otherwise kNoValue.
ValueId channel_operand(const Editor& editor, const Node* node, ValueId value,
                        const Channels& channels);

}  // namespace onnxrun
