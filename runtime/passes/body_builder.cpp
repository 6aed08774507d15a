#include "runtime/passes/body_builder.hpp"

#include <utility>

namespace onnxrun {

ValueId BodyBuilder::inner(ValueId value) {
  if (value == kNoValue) return value;
  if (!has(value)) {
    inner_.resize(outer_.values.size(), kNoValue);
    inner_[value] = static_cast<ValueId>(body_.values.size());
    body_.values.push_back(outer_.values[value]);
    taken_.push_back(value);
  }
  return inner_[value];
}

void BodyBuilder::add_input(ValueId value) {
  if (value == kNoValue) return;
  const bool stands_in = outer_.peek(value) != nullptr || has(value);
  body_.inputs.push_back(stands_in ? body_.add_value() : inner(value));
}

void BodyBuilder::add_node(Node node) {
  for (ValueId& value : node.inputs) value = inner(value);
  for (ValueId& value : node.outputs) value = inner(value);
  body_.nodes.push_back(std::move(node));
}

Graph BodyBuilder::finish(std::span<const ValueId> outputs) {
  for (const ValueId output : outputs) body_.outputs.push_back(inner(output));
  for (const ValueId value : taken_) inner_[value] = kNoValue;
  taken_.clear();
  body_.weights = outer_.weights;
  return std::exchange(body_, {});
}

}  // namespace onnxrun
