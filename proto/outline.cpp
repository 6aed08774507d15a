#include "onnxrun/outline.hpp"

#include <set>

#include "proto/loader.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/order.hpp"

namespace onnxrun {
namespace {

GraphOutline outline_of(const Graph& graph, const Registry& registry, const Signature& signature,
                        std::set<const Tensor*>& seen) {
  GraphOutline outline{.inputs = graph.inputs, .outputs = graph.outputs};
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const ValueDef& value = graph.values[id];
    ValueOutline& added = outline.values.emplace_back(ValueOutline{value.name, value.dtype});
    added.type = signature.type_of(graph, id);
    if (!value.constant) continue;
    added.shape = value.constant->shape();
    added.repeated = !seen.insert(value.constant.get()).second;
  }
  for (const Node& node : graph.nodes) {
    Node probe{.op = node.op, .opset = node.opset};
    NodeOutline added{
        node.name,   node.op,       node.row || registry.resolve(probe, Author::model).empty(),
        node.inputs, node.captures, node.outputs};
    for (const Attribute& attribute : node.attributes) {
      if (!attribute.graph) continue;
      added.bodies.push_back(
          {attribute.name, outline_of(*attribute.graph, registry, signature, seen)});
    }
    outline.nodes.push_back(std::move(added));
  }
  return outline;
}

GraphOutline outline_of(const Graph& graph, const Registry& registry, const Signature& signature) {
  std::set<const Tensor*> seen;
  return outline_of(graph, registry, signature, seen);
}

void add_operator(std::string_view op, const Registry& registry, std::set<std::string>& needed) {
  if (!needed.emplace(op).second) return;
  for (const OpRow* row : registry.rows()) {
    for (std::string_view rest = row->name == op ? row->needs : ""; !rest.empty();) {
      const std::string_view part = rest.substr(0, rest.find(' '));
      add_operator(part, registry, needed);
      rest.remove_prefix(std::min(part.size() + 1, rest.size()));
    }
  }
}

// A selective build needs every operator that was ever in the graph: to check, fold and fuse it.
void add_operators(const Registry& registry, std::set<std::string>& needed) {
  for (const std::string& op : registry.resolved()) add_operator(op, registry, needed);
}

// The checks that loading makes before it touches the weights.
void find_problems(ParsedModel& parsed, const Registry& registry, std::vector<std::string>& found) {
  for (std::string& line : find_unsupported(parsed.graph, registry))
    found.push_back(std::move(line));
  find_tolerated(parsed.graph, registry, parsed.tolerated);
  try {
    check_opsets(parsed, registry);
    if (!found.empty()) return;
    check_graph(parsed.graph, registry);
    Graph live = parsed.graph;
    remove_dead_code(live);
    Signature(parsed.inputs).infer(live);
  } catch (const Error& error) {
    found.emplace_back(error.what());
  }
}

template <class Source>
ModelOutline read_outline(const Source& source, const LoadOptions& options) {
  ModelOutline outline;
  const auto fill = [&](ParsedModel& parsed) {
    const Operators operators(options.custom_operators);
    const Registry& registry = operators.registry();
    find_problems(parsed, registry, outline.problems);
    const std::set<std::string> tolerated(parsed.tolerated.begin(), parsed.tolerated.end());
    outline.tolerated.assign(tolerated.begin(), tolerated.end());
    outline.metadata = parsed.metadata;
    outline.inputs = parsed.inputs;
    outline.outputs = parsed.outputs;
    const Signature signature(parsed.inputs);
    Graph written = parsed.graph;
    if (outline.problems.empty()) {
      signature.infer_leniently(written);
      signature.complete(written, parsed.metadata, outline.outputs);
    }
    outline.graph = outline_of(written, registry, signature);
    std::set<std::string> needed;
    add_operators(registry, needed);
    if (options.optimize && outline.problems.empty()) {
      const CompiledModel compiled(std::move(parsed), options);
      outline.outputs = compiled.outputs;
      outline.graph = outline_of(compiled.graph, registry, signature);
      add_operators(compiled.operators.registry(), needed);
    }
    outline.needed_operators.assign(needed.begin(), needed.end());
  };
  with_parsed_model(source, options, fill, &outline.problems);
  return outline;
}

}  // namespace

ModelOutline ModelOutline::read(const std::filesystem::path& path, const LoadOptions& options) {
  return read_outline(path, options);
}

ModelOutline ModelOutline::read(std::span<const std::byte> bytes, const LoadOptions& options) {
  return read_outline(bytes, options);
}

}  // namespace onnxrun
