#include "runtime/graph/graph.hpp"

#include <algorithm>

#include "runtime/graph/registry.hpp"
#include "runtime/graph/sizes.hpp"
#include "runtime/values/file_view.hpp"

namespace onnxrun {

std::string describe(const Node& node, const Graph& graph) {
  std::string text = "node";
  if (!node.name.empty()) {
    text += " \"" + node.name + "\"";
  } else if (node.output(0) != kNoValue && !graph.values[node.outputs[0]].name.empty()) {
    text += " for \"" + graph.values[node.outputs[0]].name + "\"";
  }
  const bool imported = node.opset < kNewestOpset;
  return text + " (" + node.op + (imported ? ", opset " + std::to_string(node.opset) : "") + ")";
}

bool is_repeatable(const Node& node) {
  return node.row->purity != Purity::impure &&
         std::ranges::all_of(node.attributes, [](const Attribute& attribute) {
           return !attribute.graph || std::ranges::all_of(attribute.graph->nodes, is_repeatable);
         });
}

ValueId Graph::add_value(std::string name, DType dtype) {
  values.push_back({std::move(name), dtype});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(Tensor tensor, std::string name) {
  const ValueId value = add_value(std::move(name), tensor.dtype());
  values[value].constant = std::make_shared<Tensor>(std::move(tensor));
  return value;
}

const Tensor* Graph::constant(ValueId value) {
  if (value == kNoValue) return nullptr;
  // Changing the tensor in place gives the copy to every body that shares this constant.
  Tensor* tensor = values[value].constant.get();
  if (tensor != nullptr && is_file_view(*tensor)) *tensor = copy_out_of_file(*tensor);
  return tensor;
}

const Tensor* Graph::peek(ValueId value) const {
  return value == kNoValue ? nullptr : values[value].constant.get();
}

const Shape* Graph::shape(ValueId value) const {
  if (const Tensor* tensor = peek(value)) return &tensor->shape();
  return value != kNoValue && values[value].facts ? &values[value].facts->shape : nullptr;
}

void Graph::set_shape(ValueId value, Shape shape) {
  assign_symbols(shape);
  values[value].facts = std::make_shared<Facts>(Facts{shape});
}

}  // namespace onnxrun
