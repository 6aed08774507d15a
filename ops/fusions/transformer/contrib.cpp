#include <algorithm>

#include "ops/common/lowering.hpp"
#include "ops/fusions/transformer/passes.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

void lower_contrib_operators(Graph& graph, const Registry& registry) {
  if (std::ranges::none_of(graph.nodes, Lowering::recipe_of)) return;
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    // What the parts of an earlier node revealed may now tell more of this one.
    const auto is_described = [&](ValueId value) {
      return value == kNoValue || editor.shape(value);
    };
    if (!std::ranges::all_of(node.outputs, is_described)) infer_facts(node, editor.graph());
    if (Lowering::recipe_of(node) == nullptr) return;
    const std::vector<ValueId> outputs = node.outputs;
    const auto lowered =
        naming(node, editor.graph(), [&] { return Lowering::lower(editor, node); });
    for (size_t i = 0; i < lowered.size(); ++i) {
      if (outputs[i] != kNoValue) editor.redirect(outputs[i], lowered[i]);
    }
  });
}

}  // namespace onnxrun
