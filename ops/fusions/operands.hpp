#pragma once

#include <optional>

#include "runtime/passes/editor.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {

/// The operand of a binary node that is not `value`.
inline ValueId other_operand(const Node& node, ValueId value) {
  return node.inputs[node.inputs[0] == value ? 1 : 0];
}

/// Whether the node's first input is known to be float32, or a narrower float that can be cast.
inline bool computes_in_float(const Editor& editor, const Node& node) {
  const DType dtype = editor.dtype(node.inputs[0]);
  return dtype == DType::float32 ||
         ((dtype == DType::float16 || dtype == DType::bfloat16) && editor.registry().has("Cast"));
}

/// The value of a constant that is one number.
inline std::optional<double> constant_scalar(Editor& editor, ValueId value) {
  const Tensor* tensor = editor.graph().peek(value);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  if (!is_float(tensor->dtype()) && !is_integer(tensor->dtype())) return std::nullopt;
  return to_real(*editor.graph().constant(value));
}

}  // namespace onnxrun
