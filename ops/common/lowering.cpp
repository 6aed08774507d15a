#include "ops/common/lowering.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/selection.hpp"

namespace onnxrun {
namespace {

std::vector<ValueId> operands(ValueId a, ValueId b, ValueId c) {
  std::vector<ValueId> values{a, b, c};
  while (values.size() > 1 && values.back() == kNoValue) values.pop_back();
  return values;
}

}  // namespace

Lowering::Lowering(Builder& graph, const Node& node, std::vector<ValueId> inputs, Prepare* prepare)
    : graph(graph),
      node(node),
      attributes(node.attributes),
      inputs_(std::move(inputs)),
      prepare_(prepare) {}

const Lowering::Recipe* Lowering::recipe_of(const Node& node) {
  const Implementation& implementation = node.row->implementation;
  return implementation.prepare == prepare ? static_cast<const Recipe*>(implementation.detail)
                                           : nullptr;
}

Lowering::Outputs Lowering::run() {
  Outputs outputs = recipe_of(node)->lower(*this);
  if (outputs.empty()) return outputs;
  outputs.resize(node.outputs.size(), kNoValue);
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(!has_output(i) || outputs[i] != kNoValue, "cannot give output {} for these inputs", i);
  }
  return outputs;
}

Lowering::Outputs Lowering::lower(Builder& graph, const Node& node) {
  const Needs needs = recipe_of(node)->needs;
  const auto is_known = [&](ValueId input) {
    return input == kNoValue || (graph.dtype(input) != DType::undefined &&
                                 (needs == Needs::types || graph.shape(input) != nullptr));
  };
  if (needs == Needs::sizes || !std::ranges::all_of(node.inputs, is_known)) return {};
  return Lowering(graph, node, node.inputs, nullptr).run();
}

Kernel Lowering::prepare(Prepare& op) {
  Composite graph(op);
  return graph.finish(Lowering(graph, op.node(), graph.inputs(), &op).run());
}

ValueId Lowering::input(size_t index) const {
  return index < inputs_.size() ? inputs_[index] : kNoValue;
}

bool Lowering::has_rank(size_t index) const {
  return has_input(index) && graph.shape(input(index)) != nullptr;
}

const Shape& Lowering::shape(size_t index) const {
  require(has_rank(index), "input {} is needed, but left out", index);
  return *graph.shape(input(index));
}

Attributes Lowering::attributes_without(std::string_view names) const {
  Attributes kept;
  for (const Attribute& attribute : attributes) {
    if (!lists(names, attribute.name)) kept.set(attribute);
  }
  return kept;
}

ValueId Lowering::real(size_t index) { return graph.cast(input(index), DType::float32); }

ValueId Lowering::number(float value) { return graph.scalar(value, DType::float32); }

ValueId Lowering::narrowed(ValueId value) { return graph.cast(value, dtype(0)); }

ValueId Lowering::apply(std::string_view op, ValueId a, ValueId b, ValueId c) {
  return graph.add(op, operands(a, b, c));
}

ValueId Lowering::along(int64_t axis, std::string_view op, ValueId a, ValueId b, ValueId c) {
  return graph.add(op, operands(a, b, c), {{"axis", axis}});
}

ValueId Lowering::with_list(std::string_view op, ValueId x, std::initializer_list<int64_t> list) {
  return apply(op, x, graph.integers(list));
}

ValueId Lowering::plus(ValueId x, ValueId addend) {
  return addend == kNoValue ? x : apply("Add", x, addend);
}

ValueId Lowering::times(ValueId x, float factor, DType dtype) {
  return factor == 1 ? x : apply("Mul", x, graph.scalar(factor, dtype));
}

ValueId Lowering::shaped_like(ValueId x, ValueId model) {
  return graph.add("Reshape", {x, apply("Shape", model)}, {{"allowzero", 1}});
}

}  // namespace onnxrun
