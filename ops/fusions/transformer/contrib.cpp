#include "ops/families/contrib/lowerings.hpp"
#include "ops/fusions/transformer/passes.hpp"

namespace onnxrun {

void lower_contrib_operators(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (!has_lowering(node) || !is_float(editor.dtype(node.inputs[0]))) return;
    const std::vector<ValueId> outputs = node.outputs;
    const auto lowered = lower_contrib(editor, node, node.inputs, editor.dtype(node.inputs[0]));
    for (size_t i = 0; i < lowered.size(); ++i) {
      if (outputs[i] != kNoValue) editor.redirect(outputs[i], lowered[i]);
    }
  });
}

}  // namespace onnxrun
