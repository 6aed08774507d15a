#include "ops/fusions/dropout.hpp"

#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

bool may_train(Graph& graph, const Node& dropout) {
  if (dropout.input(2) == kNoValue) return dropout.attributes.integer_or("is_test", 1) == 0;
  const Tensor* training = graph.constant(dropout.input(2));
  return training == nullptr || training->size() != 1 || to_integer(*training) != 0;
}

}  // namespace

void remove_idle_dropouts(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op != "Dropout" || node.schema == nullptr || node.output(0) == kNoValue) return;
    const ValueId mask = node.output(1);
    if (mask != kNoValue && (editor.is_output(mask) || !editor.readers(mask).empty())) return;
    if (!may_train(editor.graph(), node)) editor.redirect(node.output(0), node.input(0));
  });
}

}  // namespace onnxrun
