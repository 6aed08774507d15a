#include "ops/fusions/simplify.hpp"

#include <algorithm>
#include <utility>

#include "runtime/graph/check.hpp"
#include "runtime/graph/infer.hpp"
#include "runtime/passes/duplicates.hpp"
#include "runtime/passes/editor.hpp"
#include "runtime/passes/folder.hpp"

namespace onnxrun {
namespace {

// Returns the node that takes this one's place, which no longer captures constants.
Node& hand_down_constants(Editor& editor, Node& node) {
  const Graph& graph = editor.graph();
  const auto captures = std::span(node.inputs).last(node.captures);
  if (std::ranges::none_of(captures, [&](ValueId value) { return graph.peek(value); })) return node;

  Node changed = node;
  node.attributes = {};
  for (Attribute& attribute : changed.attributes) {
    if (!attribute.graph) continue;
    Graph& body = attribute.edit_body();
    const size_t first = body.inputs.size() - captures.size();
    for (size_t i = 0; i < captures.size(); ++i) {
      if (graph.peek(captures[i]) == nullptr) continue;
      body.values[std::exchange(body.inputs[first + i], kNoValue)] = graph.values[captures[i]];
    }
    std::erase(body.inputs, kNoValue);
  }
  changed.inputs.resize(node.inputs.size() - captures.size());
  changed.captures = 0;
  for (const ValueId value : captures) {
    if (graph.peek(value) != nullptr) continue;
    changed.inputs.push_back(value);
    ++changed.captures;
  }
  return editor.insert(std::move(changed));
}

void inline_known_branch(Editor& editor, Node& node) {
  const Tensor* condition = editor.graph().peek(node.inputs[0]);
  if (condition == nullptr || condition->size() != 1) return;
  Graph body = node.attributes.graph(condition->data<bool>()[0] ? "then_branch" : "else_branch");
  if (body.inputs.size() != node.captures || body.outputs.size() != node.outputs.size()) return;
  simplify(body, editor.registry());

  std::vector<ValueId> outer(body.values.size(), kNoValue);
  for (size_t i = 0; i < node.captures; ++i) outer[body.inputs[i]] = node.inputs[1 + i];
  const auto lift = [&](ValueId& value) {
    if (value == kNoValue) return;
    if (outer[value] == kNoValue) {
      outer[value] = editor.add_value();
      editor.graph().values[outer[value]] = body.values[value];
    }
    value = outer[value];
  };
  for (Node& inner : body.nodes) {
    std::ranges::for_each(inner.inputs, lift);
    std::ranges::for_each(inner.outputs, lift);
    editor.insert(std::move(inner));
  }
  std::ranges::for_each(body.outputs, lift);
  const std::vector<ValueId> outputs = node.outputs;
  for (size_t i = 0; i < outputs.size(); ++i) editor.redirect(outputs[i], body.outputs[i]);
}

// Sizes that are known, and what is picked from them, need no node even where others are not.
bool make_known_constant(Editor& editor, const Node& node) {
  const Facts* facts =
      node.output(0) == kNoValue ? nullptr : editor.graph().values[node.outputs[0]].facts.get();
  if (facts == nullptr || !facts->are_elements_known || node.outputs.size() != 1) return false;
  editor.make_constant(node.outputs[0], *facts->elements);
  return true;
}

// Whether the node's first output is simply its first input.
bool passes_input_on(const Editor& editor, const Node& node) {
  if (node.schema == nullptr) return false;
  if (node.op == "Identity") return true;
  return (node.op == "Cast" || node.op == "CastLike") &&
         editor.dtype(node.inputs[0]) != DType::undefined &&
         editor.dtype(node.inputs[0]) == editor.dtype(node.outputs[0]);
}

// With its target type known, CastLike need not wait for its second input, and so can be folded.
Node& settle_cast(Editor& editor, Node& node) {
  const DType target = editor.dtype(node.inputs[1]);
  if (target == DType::undefined || !editor.registry().has("Cast")) return node;
  Attributes attributes = node.attributes;
  attributes.set({"to", static_cast<int>(target)});
  return editor.replace(node.outputs, "Cast", {node.inputs[0]}, std::move(attributes));
}

}  // namespace

void simplify(Graph& graph, const Registry& registry) {
  Folder folder(registry);
  Duplicates duplicates;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& visited) {
    // Folding and inlining may have revealed more, unless all was known.
    const Shape* known = graph.shape(visited.output(0));
    const bool is_settled = known && is_known(*known) && visited.outputs.size() == 1 &&
                            is_float(editor.dtype(visited.outputs[0]));
    if (!is_settled) infer_facts(visited, graph);
    if (make_known_constant(editor, visited)) return;
    if (passes_input_on(editor, visited)) {
      return editor.redirect(visited.outputs[0], visited.inputs[0]);
    }
    Node& node = visited.op == "CastLike" ? settle_cast(editor, visited)
                                          : hand_down_constants(editor, visited);
    if (node.op == "If") return inline_known_branch(editor, node);
    if (!folder.fold(editor, node)) duplicates.merge(editor, node);
  });
}

}  // namespace onnxrun
