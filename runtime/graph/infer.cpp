#include "runtime/graph/infer.hpp"

#include <algorithm>

#include "runtime/executor/context.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

class GraphSource final : public Infer::Source {
 public:
  explicit GraphSource(Graph& graph) : graph_(graph) {}

  DType dtype(ValueId value) override { return graph_.values[value].dtype; }
  const Shape* shape(ValueId value) override { return graph_.shape(value); }
  const Tensor* elements(ValueId value) override {
    if (const Tensor* constant = graph_.constant(value)) return constant;
    const Facts* facts = graph_.values[value].facts.get();
    return facts != nullptr && facts->are_elements_known ? facts->elements.get() : nullptr;
  }

 private:
  Graph& graph_;
};

bool is_short_list(const Shape& shape) {
  return shape.empty() || (shape.size() == 1 && is_known(shape[0]) && shape[0] <= kMaxRank);
}

bool has_body(const Node& node) {
  return std::ranges::any_of(node.attributes, [](const Attribute& each) { return !!each.graph; });
}

}  // namespace

Infer::Infer(Prepare& op) : node_(op.node()), prepare_(&op) {}

DType Infer::dtype(size_t input) const {
  if (prepare_ != nullptr) return prepare_->dtype(input);
  return has_input(input) ? source_->dtype(node_.inputs[input]) : DType::undefined;
}

bool Infer::has_rank(size_t input) const {
  return prepare_ != nullptr || !has_input(input) || source_->shape(node_.inputs[input]) != nullptr;
}

const Shape& Infer::shape(size_t input) const {
  if (prepare_ != nullptr) return prepare_->shape(input);
  static constexpr Shape kScalar;
  const Shape* shape = has_input(input) ? source_->shape(node_.inputs[input]) : &kScalar;
  require(shape != nullptr, "internal error: the rank of input {} is not known", input);
  return *shape;
}

bool Infer::is_known(size_t input) const {
  return prepare_ != nullptr || !has_input(input) || source_->elements(node_.inputs[input]);
}

const Tensor& Infer::read(size_t input) const {
  if (prepare_ != nullptr) return prepare_->read(input);
  const Tensor* tensor = has_input(input) ? source_->elements(node_.inputs[input]) : nullptr;
  require(tensor != nullptr, "internal error: input {} is not known", input);
  return *tensor;
}

bool Infer::has_list(size_t input) const {
  return is_known(input) || (has_rank(input) && is_short_list(shape(input)));
}

bool Infer::has_elements(size_t input) const {
  const ValueDef& value = graph_->values[node_.inputs[input]];
  return (value.dtype == DType::int64 || value.dtype == DType::int32) &&
         (value.constant || (value.facts && value.facts->elements)) && is_short_list(shape(input));
}

Shape Infer::list(size_t input, std::string_view attribute) const {
  Shape list;
  if (!has_input(input)) {
    list = Shape(attributes().integers(attribute));
  } else if (is_known(input)) {
    const Tensor& tensor = read(input);
    require(tensor.rank() <= 1 && tensor.size() <= kMaxRank,
            "expected a list of at most {} integers, not a tensor of shape {}", kMaxRank,
            tensor.shape());
    list = Shape::filled(tensor.size(), 0);
    convert(tensor.dtype(), tensor.bytes(), DType::int64, list.begin(), list.size());
  } else {
    if (graph_ == nullptr || !has_elements(input)) return Shape::filled(count(input), kUnknown);
    return Shape(graph_->values[node_.inputs[input]].facts->elements->data<int64_t>());
  }
  // A Slice may end at the least integer, which must not pass for a symbol.
  for (int64_t& entry : list) entry = std::max(entry, kUnknown + 1);
  return list;
}

void Infer::output(size_t output, DType dtype, const Shape& shape) const {
  if (prepare_ != nullptr) return prepare_->output(output, dtype, shape);
  if (!has_output(output)) return;
  count_of(shape);
  ValueDef& value = graph_->values[node_.outputs[output]];
  if (value.dtype == DType::undefined) value.dtype = dtype;
  // Most results have the shape of an operand, and share its record.
  const ValueDef& first = has_input(0) ? graph_->values[node_.inputs[0]] : value;
  if (first.facts && !first.facts->elements && same_shape(first.facts->shape, shape)) {
    value.facts = first.facts;
  } else {
    graph_->set_shape(node_.outputs[output], shape);
  }
}

void Infer::elements(const Tensor& tensor) const {
  if (!has_output(0)) return;
  graph_->values[node_.outputs[0]].dtype = tensor.dtype();
  graph_->values[node_.outputs[0]].facts =
      std::make_shared<Facts>(Facts{tensor.shape(), std::make_shared<Tensor>(tensor), true});
}

void Infer::elements(const Shape& list) const {
  const Shape* shape = has_output(0) ? graph_->shape(node_.outputs[0]) : nullptr;
  // list() has raised the least integers, which therefore cannot be passed on.
  if (shape == nullptr || !is_short_list(*shape) || std::ranges::count(list, kUnknown + 1)) return;
  ValueDef& value = graph_->values[node_.outputs[0]];
  const bool known = onnxrun::is_known(list);
  const Tensor tensor = Tensor::of<int64_t>(list, *shape);
  value.facts = std::make_shared<Facts>(
      Facts{*shape, std::make_shared<Tensor>(known ? tensor.cast(value.dtype) : tensor), known});
}

const Graph& Infer::body(std::string_view attribute, std::span<const Shape* const> inputs) const {
  // infer_facts(), which alone gets here, has the node for changing.
  auto& changed = const_cast<Attribute&>(*attributes().find(attribute));
  Graph& body = changed.edit_body();
  const size_t own = body.inputs.size() - node_.captures;
  for (size_t input = 0; input < body.inputs.size(); ++input) {
    const ValueId inner = body.inputs[input];
    if (input >= own) {
      const ValueId outer = node_.inputs[input_count() - (body.inputs.size() - input)];
      body.values[inner].facts = graph_->values[outer].facts;
      if (const Tensor* constant = graph_->peek(outer)) body.set_shape(inner, constant->shape());
    } else if (input < inputs.size() && inputs[input] != nullptr) {
      body.set_shape(inner, *inputs[input]);
    }
  }
  infer_facts(body);
  return body;
}

void like_input(const Infer& op) {
  if (op.has_rank(0)) op.output(0, op.shape(0));
}

void infer_facts(Node& node, Graph& graph, bool certain_to_run) {
  infer_types(node, graph);
  const Rules& rules = node.row->rules();
  GraphSource source(graph);
  Infer op(node, source);
  op.graph_ = &graph;
  if (rules.shape == nullptr) {
    if (node.schema == nullptr || !has_body(node)) return;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) op.body(attribute.name);
    }
    return;
  }
  for (size_t input = 0; !rules.any_rank && input < node.inputs.size(); ++input) {
    if (!op.has_rank(input)) return;
  }
  try {
    rules.shape(op);
  } catch (const Error&) {
    // A branch may be meant for other shapes than these. If it does run, it fails and says why.
    if (certain_to_run) throw;
  }
}

void infer_facts(Graph& graph, bool certain_to_run) {
  for (Node& node : graph.nodes) {
    naming(node, graph, [&] { infer_facts(node, graph, certain_to_run); });
  }
}

}  // namespace onnxrun
