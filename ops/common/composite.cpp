#include "ops/common/composite.hpp"

#include "ops/common/selection.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "runtime/executor/frame.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/order.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {
// The first values stand for the node's inputs, position by position.
Composite::Composite(Prepare& op) : Builder(graph_, op.registry()), op_(op) {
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

std::vector<ValueId> Composite::inputs() const {
  std::vector<ValueId> values(op_.input_count());
  for (size_t index = 0; index < values.size(); ++index) values[index] = input(index);
  return values;
}

const Shape* Composite::shape(ValueId value) const {
  return value != kNoValue && value < op_.input_count() ? &op_.shape(value) : graph_.shape(value);
}

// Each node is about to be prepared, so shapes need not be inferred.
Node& Composite::insert(Node node) {
  infer_types(node, graph_);
  return graph_.nodes.emplace_back(std::move(node));
}

Node Composite::bind(std::string_view op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
                     Attributes attributes) const {
  require(op == op_.node().op || op == "Cast" || lists(op_.node().row->needs, op),
          "internal error: its row does not list {} among its needs", op);
  return Builder::bind(op, std::move(inputs), std::move(outputs), std::move(attributes));
}

ValueId Composite::cast(ValueId value, DType dtype) {
  if (value == kNoValue || graph_.values[value].dtype == dtype) return value;
  // A constant stays one, so that weights are packed once.
  if (const Tensor* tensor = graph_.peek(value)) {
    const auto cast = [&] {
      return cast_tensor(*tensor, dtype).reshaped({tensor->shape().elements()});
    };
    return constant(op_.packed({tensor}, name_of(dtype), cast).reshaped(tensor->shape()));
  }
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
