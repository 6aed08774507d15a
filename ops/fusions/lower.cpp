#include "ops/fusions/lower.hpp"

#include <algorithm>

#include "ops/common/lowering.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {
namespace {

bool lower(Editor& editor, Node& node) {
  // What the parts of an earlier node revealed may now tell more of this one.
  const auto is_described = [&](ValueId value) { return value == kNoValue || editor.shape(value); };
  infer_types(node, editor.graph());
  if (!std::ranges::all_of(node.outputs, is_described)) infer_facts(node, editor.graph());
  if (Lowering::recipe_of(node) == nullptr) return false;
  const std::vector<ValueId> outputs = node.outputs;
  const auto parts = naming(node, editor.graph(), [&] { return Lowering::lower(editor, node); });
  for (size_t i = 0; i < parts.size(); ++i) {
    if (outputs[i] != kNoValue) editor.redirect(outputs[i], parts[i]);
  }
  return !parts.empty();
}

}  // namespace

void lower_operators(Graph& graph, const Registry& registry) {
  // A part may have parts of its own, but no operator is among its own.
  for (bool changed = true; changed && std::ranges::any_of(graph.nodes, Lowering::recipe_of);) {
    changed = false;
    Editor::sweep(graph, registry,
                  [&](Editor& editor, Node& node) { changed |= lower(editor, node); });
  }
}

}  // namespace onnxrun
