#include "ops/fusions/transformer/spelling.hpp"

#include <algorithm>

namespace onnxrun {
namespace {

/// Deep enough for every formula that is matched, and keeps a long chain linear.
constexpr int kProductDepth = 4;

Node* unless_legacy(Node* node) {
  return node && node->attributes.integer_or("broadcast", 0) == 0 ? node : nullptr;
}

}  // namespace

std::optional<double> Spelling::scalar(ValueId value) {
  const std::optional<double> number = constant_scalar(editor_, value);
  if (number) rank_ = std::max(rank_, editor_.graph().peek(value)->rank());
  return number;
}

Node* Spelling::made_by(ValueId value, std::string_view op) const {
  return unless_legacy(editor_.producer(value, op));
}

Node* Spelling::inner(ValueId value, std::string_view op) const {
  return editor_.only_reader(value) ? made_by(value, op) : nullptr;
}

Node* Spelling::read_by(ValueId value, std::string_view op) const {
  return unless_legacy(editor_.only_reader(value, op));
}

Monomial Spelling::product(ValueId value) {
  Monomial result;
  collect(value, kProductDepth, result);
  return result;
}

Monomial Spelling::product(const Node& node) {
  Monomial result;
  if (!collect(node, kProductDepth, result)) result.factors.push_back(node.outputs[0]);
  return result;
}

void Spelling::collect(ValueId value, int depth, Monomial& product) {
  if (const std::optional<double> number = scalar(value)) {
    product.coefficient *= *number;
    return;
  }
  // What is squared is a factor, however it was made.
  const bool read_once = editor_.readers(value).size() == 1;
  const Node* node = depth > 0 && read_once ? inner(value, {}) : nullptr;
  if (!node || !collect(*node, depth - 1, product)) product.factors.push_back(value);
}

bool Spelling::collect(const Node& node, int depth, Monomial& product) {
  if (node.op == "Mul") {
    for (const ValueId input : node.inputs) collect(input, depth, product);
    return true;
  }
  const auto number = node.op == "Div" || node.op == "Pow" ? scalar(node.inputs[1]) : std::nullopt;
  if (!number) return false;
  if (node.op == "Div") {
    product.coefficient /= *number;
    collect(node.inputs[0], depth, product);
    return true;
  }
  if (*number != 2 && *number != 3) return false;
  product.factors.insert(product.factors.end(), static_cast<size_t>(*number), node.inputs[0]);
  return true;
}

std::optional<std::pair<double, ValueId>> Spelling::plus_scalar(ValueId value) {
  const Node* sum = inner(value, "Add");
  for (size_t i = 0; sum && i < 2; ++i) {
    if (const auto number = scalar(sum->inputs[i])) return std::pair(*number, sum->inputs[1 - i]);
  }
  return std::nullopt;
}

}  // namespace onnxrun
