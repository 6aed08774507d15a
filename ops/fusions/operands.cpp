#include "ops/fusions/operands.hpp"

#include <cmath>

#include "runtime/values/convert.hpp"

namespace onnxrun {

bool computes_in_float(const Editor& editor, const Node& node) {
  const DType dtype = editor.dtype(node.inputs[0]);
  return dtype == DType::float32 ||
         ((dtype == DType::float16 || dtype == DType::bfloat16) && editor.registry().has("Cast"));
}

std::optional<double> constant_scalar(const Editor& editor, ValueId value) {
  const Tensor* tensor = editor.graph().peek(value);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  if (!is_float(tensor->dtype()) && !is_integer(tensor->dtype())) return std::nullopt;
  return to_real(*editor.graph().constant(value));
}

std::optional<Clamp> clamp_of(const Editor& editor, const Node& node) {
  if (node.op == "Relu") return Clamp{.low = 0};
  if (node.op != "Clip") return std::nullopt;
  const auto bound = [&](size_t input, std::string_view attribute, float otherwise) {
    if (node.input(input) == kNoValue) return node.attributes.real_or(attribute, otherwise);
    return static_cast<float>(constant_scalar(editor, node.inputs[input]).value_or(NAN));
  };
  const Clamp clamp{bound(1, "min", Clamp().low), bound(2, "max", Clamp().high)};
  return clamp.low <= clamp.high ? std::optional(clamp) : std::nullopt;
}

bool Channels::fits(const Shape& operand) const {
  if (operand.size() > rank) return false;
  return count_of(operand) == 1 || (count_of(operand) == count && operand.size() > trailing &&
                                    operand[operand.size() - 1 - trailing] == count);
}

ValueId channel_operand(const Editor& editor, const Node* node, ValueId value,
                        const Channels& channels) {
  if (node == nullptr || node->version < 7) return kNoValue;
  const bool commutes = node->op == "Add" || node->op == "Mul";
  if (!commutes && node->op != "Sub" && node->op != "Div") return kNoValue;
  const ValueId operand = commutes ? other_operand(*node, value) : node->inputs[1];
  const Shape* shape = editor.shape(operand);
  return operand != value && shape != nullptr && channels.fits(*shape) ? operand : kNoValue;
}

}  // namespace onnxrun
