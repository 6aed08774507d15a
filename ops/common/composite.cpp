#include "ops/common/composite.hpp"

#include "ops/common/selection.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "runtime/executor/frame.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/order.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {
// The first values stand for the node's inputs, position by position.
Composite::Composite(Prepare& op) : op_(op) {
  graph_.values.resize(op.input_count());
  for (size_t index = 0; index < op.input_count(); ++index) {
    if (!op.has_input(index)) continue;
    ValueDef& value = graph_.values[index];
    if (op.kind(index) == Value::Kind::tensor) value.dtype = op.dtype(index);
    if (const Tensor* tensor = op.constant(index))
      value.constant = std::make_shared<Tensor>(*tensor);
    graph_.inputs.push_back(value.constant ? graph_.add_value() : static_cast<ValueId>(index));
  }
}

ValueId Composite::input(size_t index) const {
  return op_.has_input(index) ? static_cast<ValueId>(index) : kNoValue;
}

ValueId Composite::constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }

ValueId Composite::scalar(double value, DType dtype) {
  return constant(Tensor::scalar(value).cast(dtype));
}

ValueId Composite::integers(std::span<const int64_t> values) {
  return constant(Tensor::of(values, {std::ssize(values)}));
}

ValueId Composite::add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  return add_many(1, op, std::move(inputs), std::move(attributes))[0];
}

std::vector<ValueId> Composite::add_many(size_t outputs, std::string_view op,
                                         std::vector<ValueId> inputs, Attributes attributes) {
  require(op == op_.node().op || op == "Cast" || lists(op_.node().row->needs, op),
          "internal error: its row does not list {} among its needs", op);
  Node node{.op = std::string(op),
            .opset = kNewestOpset,
            .inputs = inputs,
            .outputs = std::vector<ValueId>(outputs),
            .attributes = std::move(attributes)};
  op_.registry().bind(node);
  return add_copy(node, std::move(inputs));
}

std::vector<ValueId> Composite::add_copy(const Node& node, std::vector<ValueId> inputs) {
  Node& copy = graph_.nodes.emplace_back(node);
  copy.inputs = std::move(inputs);
  for (ValueId& output : copy.outputs) {
    if (output != kNoValue) output = graph_.add_value();
  }
  infer_types(copy, graph_);
  return copy.outputs;
}

ValueId Composite::reshape(ValueId value, const Shape& shape) {
  return add("Reshape", {value, integers(shape)}, {{"allowzero", 1}});
}

ValueId Composite::transpose(ValueId value, const Shape& order) {
  return add("Transpose", {value}, {{"perm", order}});
}

ValueId Composite::slice(ValueId value, int64_t axis, int64_t first, int64_t last, int64_t step) {
  return add("Slice",
             {value, integers({first}), integers({last}), integers({axis}), integers({step})});
}

ValueId Composite::cast(ValueId value, DType dtype) {
  if (value == kNoValue || graph_.values[value].dtype == dtype) return value;
  // A constant stays one, so that weights are packed once.
  if (const Tensor* tensor = graph_.peek(value)) return constant(cast_tensor(*tensor, dtype));
  const ValueId result = graph_.add_value({}, dtype);
  graph_.nodes.push_back(make_cast(value, result, dtype));
  return result;
}

Kernel Composite::finish(std::span<const ValueId> outputs) {
  for (size_t index = 0; index < std::min(outputs.size(), op_.output_count()); ++index) {
    const bool wanted = op_.has_output(index) && outputs[index] != kNoValue;
    graph_.outputs.push_back(wanted ? outputs[index] : constant(Tensor::scalar(0.0F)));
  }
  remove_dead_code(graph_);
  return run_frame(op_.make_frame(std::move(graph_)));
}

Kernel run_unfused(Prepare& op) { return run_frame(op.make_frame(op.attributes().graph("body"))); }

}  // namespace onnxrun
