#include <algorithm>
#include <map>

#include "commands/commands.hpp"
#include "formats/dot.hpp"
#include "formats/json.hpp"
#include "model_file.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Totals over a graph and its bodies.
struct Census {
  explicit Census(const GraphOutline& graph) { add(graph); }

  void add(const GraphOutline& graph, bool runs = true) {
    for (const ValueOutline& value : graph.values) {
      if (!value.shape || value.repeated) continue;
      const int64_t elements = value.shape->elements();
      parameters += elements;
      if (value.dtype != DType::string) bytes += (elements * bits_of(value.dtype) + 7) / 8;
    }
    for (const NodeOutline& node : graph.nodes) {
      nodes += runs;
      if (runs) ++operators[node.op];
      for (const BodyOutline& body : node.bodies) add(body.graph, runs && !node.is_fusion());
    }
  }

  size_t nodes = 0;
  size_t parameters = 0;
  size_t bytes = 0;
  std::map<std::string, size_t> operators;
};

std::string domain_name(const std::string& domain) { return domain.empty() ? "ai.onnx" : domain; }

void print_section(std::string_view title, std::string_view alignment, Rows rows) {
  constexpr size_t kMostRows = 200;
  if (rows.empty()) return;
  const size_t count = rows.size();
  rows.resize(std::min(count, kMostRows));
  for (auto& row : rows) row.emplace(row.begin());
  fmt::print("\n{}\n", title);
  print_table(fmt::format("<{}", alignment), rows);
  if (count > rows.size()) fmt::print("  and {} more; --json lists all\n", count - rows.size());
}

void print_lines(std::string_view title, std::span<const std::string> lines) {
  Rows rows;
  for (const std::string& line : lines) rows.push_back({line});
  print_section(title, "<", std::move(rows));
}

Rows rows_of(std::span<const ValueInfo> values, bool with_default) {
  Rows rows;
  for (const ValueInfo& value : values) {
    if (value.has_default == with_default) rows.push_back({value.name, describe(value.type)});
  }
  return rows;
}

void print_text(const ModelOutline& model) {
  const Metadata& metadata = model.metadata;
  const Census census(model.graph);
  std::vector<std::string> opsets;
  for (const auto& [domain, opset] : metadata.opsets) {
    opsets.push_back(fmt::format("{} {}", domain_name(domain), opset));
  }
  Rows head{{"graph", metadata.graph_name},
            {"producer", metadata.producer_name + " " + metadata.producer_version},
            {"IR version", std::to_string(metadata.ir_version)},
            {"opsets", joined(opsets)},
            {"nodes", grouped(census.nodes)},
            {"parameters", fmt::format("{} ({})", grouped(census.parameters),
                                       size_text(static_cast<double>(census.bytes)))}};
  std::erase_if(head, [](const auto& row) { return row[1].empty() || row[1] == " "; });
  print_table("<<", head);

  Rows properties;
  for (const auto& [key, value] : metadata.properties) {
    properties.push_back({key, value.size() > 60 ? value.substr(0, 57) + "..." : value});
  }
  print_section("metadata", "<<", properties);
  print_section("inputs", "<<", rows_of(model.inputs, false));
  print_section("inputs with a default", "<<", rows_of(model.inputs, true));
  print_section("outputs", "<<", rows_of(model.outputs, false));

  std::multimap<size_t, std::string, std::greater<>> by_count;
  for (const auto& [op, count] : census.operators) by_count.emplace(count, op);
  Rows operators;
  for (const auto& [count, op] : by_count) operators.push_back({grouped(count), op});
  print_section("operators", "><", operators);

  print_lines("tolerated", model.tolerated);
  print_lines("cannot run, because", model.problems);
}

// A JSON object from pairs of a name and anything that to_json takes.
template <class Pairs, class ToJson>
std::string json_object(const Pairs& pairs, const ToJson& to_json) {
  const auto members = texts_of(pairs, [&](const auto& pair) {
    return json_string(pair.first) + ": " + to_json(pair.second);
  });
  return "{" + joined(members) + "}";
}

std::string value_json(const ValueInfo& value) {
  const auto axis_json = [](const Dimension& axis) {
    if (axis.size >= 0) return std::to_string(axis.size);
    return axis.name.empty() ? "null" : json_string(axis.name);
  };
  const ValueType& type = value.type;
  return fmt::format(
      R"({{"name": {}, "type": {}, "dtype": {}, "shape": {}, "has_default": {}}})",
      json_string(value.name), json_string(describe(type)),
      type.kind == ValueType::Kind::tensor ? json_string(name_of(type.dtype)) : "null",
      type.shape ? json_list(*type.shape, axis_json) : "null", value.has_default);
}

std::string nodes_json(const GraphOutline& graph) {
  // Optimising makes values that have no name.
  const auto name_json = [&](int value) -> std::string {
    if (value == GraphOutline::kLeftOut) return "null";
    const std::string& name = graph.values[value].name;
    return json_string(name.empty() ? fmt::format("%{}", value) : name);
  };
  const auto type_json = [&](int value) -> std::string {
    return value == GraphOutline::kLeftOut ? "null"
                                           : json_string(describe(graph.values[value].type));
  };
  const auto body_json = [](const BodyOutline& body) {
    return fmt::format(R"({{"name": {}, "nodes": {}}})", json_string(body.name),
                       nodes_json(body.graph));
  };
  return json_list(graph.nodes, [&](const NodeOutline& node) {
    const auto operands = std::span(node.inputs).first(node.inputs.size() - node.captures);
    return fmt::format(
        R"({{"name": {}, "op": {}, "inputs": {}, "outputs": {}, "output_types": {}, "bodies": {}}})",
        json_string(node.name), json_string(node.op), json_list(operands, name_json),
        json_list(node.outputs, name_json), json_list(node.outputs, type_json),
        json_list(node.bodies, body_json));
  });
}

void print_json(const ModelOutline& model) {
  const Metadata& metadata = model.metadata;
  const Census census(model.graph);
  const auto number_json = [](int64_t number) { return std::to_string(number); };
  std::map<std::string, int64_t> opsets;
  for (const auto& [domain, opset] : metadata.opsets) opsets[domain_name(domain)] = opset;
  fmt::print(R"({{
  "graph": {},
  "producer": {},
  "producer_version": {},
  "ir_version": {},
  "opsets": {},
  "metadata": {},
  "inputs": {},
  "outputs": {},
  "parameters": {},
  "parameter_bytes": {},
  "operators": {},
  "needed_operators": {},
  "tolerated": {},
  "problems": {},
  "nodes": {}
}}
)",
             json_string(metadata.graph_name), json_string(metadata.producer_name),
             json_string(metadata.producer_version), metadata.ir_version,
             json_object(opsets, number_json), json_object(metadata.properties, json_string),
             json_list(model.inputs, value_json), json_list(model.outputs, value_json),
             census.parameters, census.bytes, json_object(census.operators, number_json),
             json_list(model.needed_operators, json_string),
             json_list(model.tolerated, json_string), json_list(model.problems, json_string),
             nodes_json(model.graph));
}

}  // namespace

bool inspect_command(const Options& options) {
  const ModelOutline model = ModelFile(options.paths[0], options.run).outline(options.optimized);
  if (options.optimized && !model.problems.empty()) {
    tell("note", "the model cannot run, so this is the graph as written");
  }
  if (options.dot) {
    fmt::print("{}", to_dot(model));
  } else if (options.json) {
    print_json(model);
  } else {
    print_text(model);
  }
  return true;
}

}  // namespace onnxrun::cli
