// What can be done about a Transpose by looking at its neighbours.

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ops/common/arguments.hpp"
#include "ops/families/shape/shape.hpp"
#include "ops/fusions/movement/axis_rules.hpp"
#include "ops/fusions/movement/passes.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {
namespace {

// The result of each Transpose so far, by its input and order.
using Seen = std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId>;

void merge(Editor& editor, Node& node, Shape order, Seen& seen) {
  const Node* before = editor.producer(node.inputs[0]);
  if (const auto first = transpose_order(before); first && first->size() == order.size()) {
    order = permuted(*first, order);
    node.attributes.set({"perm", order});
    editor.set_input(node, 0, before->inputs[0]);
  }
  if (std::ranges::is_sorted(order)) return editor.redirect(node.outputs[0], node.inputs[0]);
  ValueId& earlier =
      seen.try_emplace({node.inputs[0], {order.begin(), order.end()}}, kNoValue).first->second;
  if (editor.producer(earlier) != nullptr) return editor.redirect(node.outputs[0], earlier);
  earlier = node.outputs[0];
}

// The shape of a transposed tensor can be had without transposing it.
void bypass(Editor& editor, Node& shape) {
  const Node* before = editor.producer(shape.inputs[0]);
  const std::optional<Shape> order = transpose_order(before);
  if (!order || !editor.registry().has("Gather")) return;
  const Shape axes = reported_axes(shape, *order);
  editor.replace(shape.outputs, "Gather",
                 {editor.add("Shape", {before->inputs[0]}), editor.integers(axes)});
}

}  // namespace

void merge_transposes(Graph& graph, const Registry& registry) {
  if (std::ranges::find(graph.nodes, "Transpose", &Node::op) == graph.nodes.end()) return;
  Seen seen;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (const auto order = transpose_order(&node)) merge(editor, node, *order, seen);
    if (node.op == "Shape") bypass(editor, node);
  });
}

}  // namespace onnxrun
