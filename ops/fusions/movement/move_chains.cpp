// Chains of operators that only move elements.

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/common/operator.hpp"
#include "ops/fusions/movement/passes.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/operators/moves.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {
namespace {

constexpr size_t kLongestChain = 16;

bool only_reshapes(const Node& node) { return role_of(node) == Role::reshapes; }

bool is_move(Editor& editor, const Node& node) {
  if (node.attributes.has("hollow")) return false;
  if (node.op != "Gather") return mover_of(node) != nullptr;
  const Tensor* indices = editor.graph().constant(node.inputs[1]);
  return indices != nullptr && Move::through(to_integers(*indices), 1).has_value();
}

// The move that alone reads a node's result, and only as its data.
Node* next_move(Editor& editor, const Node& node) {
  Node* next = editor.only_reader(node.outputs[0]);
  const bool follows = next != nullptr && editor.readers(node.outputs[0]).size() == 1 &&
                       next->inputs[0] == node.outputs[0] && is_move(editor, *next);
  return follows ? next : nullptr;
}

// Reshaping is free, so a chain is worth fusing from one node that may copy to the last such.
void fuse_chain(Editor& editor, Node& first) {
  if (only_reshapes(first) || !is_move(editor, first) || editor.graph().peek(first.inputs[0]))
    return;
  std::vector<const Node*> chain = {&first};
  while (chain.size() < kLongestChain) {
    const Node* next = next_move(editor, *chain.back());
    if (next == nullptr) break;
    chain.push_back(next);
  }
  while (only_reshapes(*chain.back())) chain.pop_back();
  if (chain.size() < 2) return;

  std::vector<ValueId> inputs;
  for (const Node* node : chain) {
    for (const ValueId input : std::span(node->inputs).subspan(node == &first ? 0 : 1)) {
      if (input == kNoValue || editor.graph().constant(input) != nullptr) continue;
      if (std::ranges::find(inputs, input) == inputs.end()) inputs.push_back(input);
    }
  }
  editor.fuse(chain.back()->outputs, kFusedMoves, std::move(inputs));
}

// A constant shape without a 0 does not depend on the shape before.
void skip_reshaping(Editor& editor, Node& reshape) {
  if (reshape.input(1) == kNoValue) return;
  const Tensor* shape = editor.graph().constant(reshape.inputs[1]);
  if (shape == nullptr || std::ranges::count(shape->data<int64_t>(), 0) > 0) return;
  for (size_t skipped = 0; skipped < kLongestChain; ++skipped) {
    const Node* before = editor.producer(reshape.inputs[0]);
    if (before == nullptr || !only_reshapes(*before)) return;
    editor.set_input(reshape, 0, before->inputs[0]);
  }
}

void flatten_concat(Editor& editor, Node& concat) {
  const auto axis = [](const Node& node) { return node.attributes.integer_or("axis", 1); };
  const auto is_nested = [&](const Node* inner) {
    if (inner == nullptr) return false;
    const Node* outer = editor.only_reader(inner->outputs[0], "Concat");
    return outer != nullptr && editor.readers(inner->outputs[0]).size() == 1 &&
           axis(*outer) == axis(*inner);
  };
  if (is_nested(&concat)) return;
  std::vector<ValueId> parts;
  for (std::vector<ValueId> pending(concat.inputs.rbegin(), concat.inputs.rend());
       !pending.empty();) {
    const ValueId part = pending.back();
    pending.pop_back();
    if (const Node* inner = editor.producer(part, "Concat"); is_nested(inner)) {
      pending.insert(pending.end(), inner->inputs.rbegin(), inner->inputs.rend());
    } else {
      parts.push_back(part);
    }
  }
  if (parts == concat.inputs) return;
  editor.replace(concat.outputs, "Concat", std::move(parts), {{"axis", axis(concat)}});
}

}  // namespace

void hollow_moves(Graph& graph, const Registry& /*registry*/) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId output : graph.outputs) is_read[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool is_hollow = mover_of(*node) != nullptr && !is_read[node->outputs[0]];
    if (is_hollow) node->attributes.set({"hollow", 1});
    for (size_t input = is_hollow ? 1 : 0; reads_elements(&*node) && input < node->inputs.size();
         ++input) {
      if (node->inputs[input] != kNoValue) is_read[node->inputs[input]] = true;
    }
  }
}

void fuse_moves(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == "Reshape") skip_reshaping(editor, node);
    if (node.op == "Concat") flatten_concat(editor, node);
  });
  if (registry.has(kFusedMoves))
    Editor::sweep(graph, registry, [](Editor& editor, Node& node) { fuse_chain(editor, node); });
}

}  // namespace onnxrun
