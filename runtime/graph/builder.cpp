#include "runtime/graph/builder.hpp"

#include "runtime/graph/infer.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {

DType Builder::dtype(ValueId value) const {
  return value == kNoValue ? DType::undefined : graph_.values[value].dtype;
}

ValueId Builder::add_value(DType dtype) {
  const ValueId value = graph_.add_value({}, dtype);
  on_new_value();
  return value;
}

ValueId Builder::constant(Tensor tensor) {
  const ValueId value = graph_.add_constant(std::move(tensor));
  on_new_value();
  return value;
}

ValueId Builder::scalar(double value, DType dtype) {
  return constant(Tensor::scalar(value).cast(dtype));
}

ValueId Builder::integers(std::span<const int64_t> values) {
  return constant(Tensor::of(values, {std::ssize(values)}));
}

ValueId Builder::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  return add_many(1, op, std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> Builder::add_many(size_t count, std::string_view op,
                                       std::vector<ValueId> inputs, Attributes attributes) {
  std::vector<ValueId> outputs(count);
  for (ValueId& output : outputs) output = add_value();
  return replace(std::move(outputs), op, std::move(inputs), std::move(attributes)).outputs;
}

Node Builder::copy(const Node& node, std::vector<ValueId> inputs) {
  Node made = node;
  made.inputs = std::move(inputs);
  for (ValueId& output : made.outputs) {
    if (output != kNoValue) output = add_value();
  }
  return made;
}

Node& Builder::replace(std::vector<ValueId> outputs, std::string_view op,
                       std::vector<ValueId> inputs, Attributes attributes) {
  return insert(bind(op, std::move(inputs), std::move(outputs), std::move(attributes)));
}

Node& Builder::insert(Node node) {
  infer_facts(graph_.nodes.emplace_back(std::move(node)), graph_);
  return graph_.nodes.back();
}

Node Builder::bind(std::string_view op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
                   Attributes attributes) const {
  Node node{.op = std::string(op),
            .opset = kNewestOpset,
            .inputs = std::move(inputs),
            .outputs = std::move(outputs),
            .attributes = std::move(attributes)};
  registry_.bind(node);
  return node;
}

ValueId Builder::reshape(ValueId value, const Shape& shape) {
  return add("Reshape", {value, integers(shape)}, {{"allowzero", 1}});
}

ValueId Builder::transpose(ValueId value, const Shape& order) {
  return add("Transpose", {value}, {{"perm", order}});
}

ValueId Builder::slice(ValueId value, int64_t axis, int64_t first, int64_t last, int64_t step) {
  return add("Slice",
             {value, integers({first}), integers({last}), integers({axis}), integers({step})});
}

ValueId Builder::cast(ValueId value, DType to) {
  if (value == kNoValue || dtype(value) == to) return value;
  return add("Cast", {value}, {{"to", static_cast<int>(to)}});
}

}  // namespace onnxrun
