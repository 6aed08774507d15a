#include "runtime/graph/check.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "runtime/base/fail.hpp"

namespace onnxrun {
namespace {

bool has_bit(uint32_t mask, DType dtype) { return ((mask >> static_cast<int>(dtype)) & 1) != 0; }

bool allows(const Schema& schema, size_t input, TypeTag type) {
  if (schema.inputs.empty()) return false;
  const TypeSet& set = schema.types[schema.input(input).type];
  switch (type.kind) {
    case Value::Kind::tensor: return has_bit(set.tensors, type.dtype);
    case Value::Kind::map: return set.maps;
    case Value::Kind::sequence:
      if (type.dtype == DType::undefined) return set.maps || set.sequences != 0;
      return has_bit(set.sequences, type.dtype);
    default: return true;
  }
}

std::string describe(TypeTag type) {
  if (type.kind == Value::Kind::map) return "a map";
  return (type.kind == Value::Kind::sequence ? "a sequence of " : "") +
         std::string(name_of(type.dtype));
}

[[noreturn]] void refuse(const Node& node, const Registry& registry, size_t input, TypeTag type) {
  for (const Schema& later : registry.schemas(node.op)) {
    if (later.version > node.version && !later.deprecated && allows(later, input, type)) {
      fail("{} is allowed from opset {} on", describe(type), later.version);
    }
  }
  const TypeSet& set = node.schema->types[node.schema->input(input).type];
  std::string allowed;
  for (int code = 0; code < kDTypeCount; ++code) {
    if (!has_bit(set.tensors, static_cast<DType>(code))) continue;
    allowed.append(allowed.empty() ? "" : ", ").append(name_of(static_cast<DType>(code)));
  }
  if (allowed.empty())
    fail("input {} is {}, but must be a sequence or a map", input, describe(type));
  fail("input {} is {}, but must be one of {}", input, describe(type), allowed);
}

std::string describe_unsupported(const Node& node, const std::string& problem) {
  const std::string_view domain = domain_of(node.op);
  if (domain == "com.microsoft.nchwc" || domain == "com.ms.internal.nhwc" ||
      node.op == "com.microsoft:EPContext") {
    return "ONNX Runtime saved this file in a form for one machine (" + std::string(domain) +
           "); use the original model";
  }
  if (node.opset == kNewestOpset) return node.op + " " + problem;
  return node.op + " (opset " + std::to_string(node.opset) + ") " + problem;
}

void collect_unsupported(Graph& graph, const Registry& registry, std::set<std::string>& lines) {
  for (Node& node : graph.nodes) {
    const std::string problem = registry.resolve(node, Author::model);
    if (!problem.empty()) lines.insert(describe_unsupported(node, problem));
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph) collect_unsupported(attribute.edit_body(), registry, lines);
    }
  }
}

// The type of an output whose type variable no input fixes.
DType type_from_attributes(const Node& node) {
  for (const char* name : {"to", "dtype", "output_dtype", "output_datatype", "output_type"}) {
    const Attribute* attribute = node.attributes.find(name);
    if (attribute == nullptr || attribute->kind != Attribute::Kind::integer) continue;
    const int64_t code = node.attributes.integer(name);
    if (code > 0 && code < kDTypeCount) return static_cast<DType>(code);
  }
  return node.attributes.has("value") ? node.attributes.tensor("value").dtype() : DType::undefined;
}

DType infer_type(const Node& node, const Graph& graph, const Parameter& output) {
  const Schema& schema = *node.schema;
  const TypeSet& set = schema.types[output.type];
  if (output.count == Parameter::Count::mixed_variadic) return DType::undefined;
  const auto known_type = [&](size_t i) {
    return node.inputs[i] == kNoValue ? DType::undefined : graph.values[node.inputs[i]].dtype;
  };
  for (size_t i = 0; i + node.captures < node.inputs.size(); ++i) {
    if (schema.input(i).type == output.type && known_type(i) != DType::undefined) {
      return known_type(i);
    }
  }
  if (set.sequences != 0 || set.maps || set.optionals) return DType::undefined;
  if (std::has_single_bit(set.tensors)) return static_cast<DType>(std::countr_zero(set.tensors));
  const bool follows_an_input = std::ranges::any_of(schema.inputs, [&](const Parameter& input) {
    return input.type == output.type && input.count != Parameter::Count::optional;
  });
  if (follows_an_input) return DType::undefined;
  const DType named = type_from_attributes(node);
  const auto by_default = node.row->rules().type;
  const bool is_first = &output == schema.outputs.data();
  return named == DType::undefined && by_default != nullptr && is_first ? by_default(node, graph)
                                                                        : named;
}

// A model may ignore any result, but kernels rely on having those that are not optional.
void keep_required_outputs(Node& node, Graph& graph) {
  for (size_t i = 0; node.schema != nullptr && i < node.outputs.size(); ++i) {
    const bool optional = node.schema->output(i).count == Parameter::Count::optional;
    if (node.outputs[i] == kNoValue && !optional) node.outputs[i] = graph.add_value();
  }
}

bool is_mixed_variadic(std::span<const Parameter> parameters) {
  return !parameters.empty() && parameters.back().count == Parameter::Count::mixed_variadic;
}

// A body's inputs and outputs line up with its node's from the back, in If, Loop and Scan alike.
void check_bodies(Node& node, Graph& graph, const Registry& registry) {
  bool is_first = true;
  for (Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    Graph& body = attribute.edit_body();
    const bool carries = node.schema != nullptr && is_mixed_variadic(node.schema->inputs);
    const bool aligned = carries && node.inputs.size() == body.inputs.size();
    const size_t shared = aligned ? node.inputs.size() : node.captures;
    for (size_t back = 1; back <= shared; ++back) {
      if (node.inputs.end()[-back] == kNoValue) continue;
      body.values[body.inputs.end()[-back]].dtype = graph.values[node.inputs.end()[-back]].dtype;
    }
    check_graph(body, registry);
    if (node.schema == nullptr || !is_mixed_variadic(node.schema->outputs)) continue;
    if (node.schema->types[node.schema->outputs.back().type].tensors == 0) continue;
    if (body.outputs.size() < node.outputs.size()) continue;
    for (size_t back = 1; back <= node.outputs.size(); ++back) {
      DType& outside = graph.values[node.outputs.end()[-back]].dtype;
      const DType inside = body.values[body.outputs.end()[-back]].dtype;
      outside = is_first || outside == inside ? inside : DType::undefined;
    }
    is_first = false;
  }
}

}  // namespace

std::vector<std::string> find_unsupported(Graph& graph, const Registry& registry) {
  std::set<std::string> lines;
  collect_unsupported(graph, registry, lines);
  return {lines.begin(), lines.end()};
}

void check_input_types(const Node& node, const Registry& registry,
                       FunctionRef<TypeTag(size_t)> type_of) {
  if (node.schema == nullptr) return;
  constexpr size_t kTypeVariables = 26;
  std::array<DType, kTypeVariables> bound{};
  for (size_t input = 0; input + node.captures < node.inputs.size(); ++input) {
    const TypeTag type = type_of(input);
    if (!allows(*node.schema, input, type)) refuse(node, registry, input, type);
    const Parameter& parameter = node.schema->input(input);
    if (type.kind != Value::Kind::tensor || parameter.count == Parameter::Count::mixed_variadic) {
      continue;
    }
    DType& earlier = bound[parameter.type];
    require(earlier == DType::undefined || earlier == type.dtype,
            "input {} is {}, but must have the same type as an earlier one, {}", input, type.dtype,
            earlier);
    earlier = type.dtype;
  }
}

void check_input_types(const Node& node, const Registry& registry, const Graph& graph) {
  check_input_types(node, registry, [&](size_t input) -> TypeTag {
    const ValueId value = node.inputs[input];
    if (value == kNoValue || graph.values[value].dtype == DType::undefined) return {};
    return {Value::Kind::tensor, graph.values[value].dtype};
  });
}

void infer_types(const Node& node, Graph& graph) {
  if (node.schema == nullptr) {
    const auto type = node.row != nullptr ? node.row->rules().type : nullptr;
    if (type != nullptr && node.output(0) != kNoValue) {
      graph.values[node.outputs[0]].dtype = type(node, graph);
    }
    return;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] == kNoValue) continue;
    DType& dtype = graph.values[node.outputs[i]].dtype;
    if (dtype == DType::undefined) dtype = infer_type(node, graph, node.schema->output(i));
  }
}

void check_graph(Graph& graph, const Registry& registry) {
  for (Node& node : graph.nodes) {
    try {
      registry.bind(node, Author::model);
      keep_required_outputs(node, graph);
      check_input_types(node, registry, graph);
      infer_types(node, graph);
      check_bodies(node, graph, registry);
    } catch (const Error& error) {
      fail(error.code(), "{}: {}", describe(node, graph), error.what());
    }
  }
}

}  // namespace onnxrun
