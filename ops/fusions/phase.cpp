// PyTorch exports atan2(im, re) as atan(im / re), turned by a half circle where re < 0: forwards if
// im > 0, and otherwise backwards. Its own atan2 turns forwards for im = 0, and gives 0 at 0 / 0.
// For most data that is a matter of chance, but the first and last bins of a real signal's spectrum
// have im = 0 exactly, and a vocoder that gets -pi there instead of pi sounds different.

#include "ops/fusions/phase.hpp"

#include <algorithm>
#include <numbers>

#include "ops/fusions/pattern.hpp"
#include "ops/fusions/simplify.hpp"

namespace onnxrun {
namespace {

using namespace pattern;

// Whether a value is picked from a Fourier transform's result, and perhaps scaled.
bool is_spectrum(const Editor& editor, ValueId value) {
  constexpr int kMostSteps = 32;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = editor.producer(value);
    if (node == nullptr) return false;
    if (node->op == "STFT" || node->op == "DFT") return true;
    const Role role = node->row->rules().role;
    const bool scales = node->op == "Mul" || node->op == "Div" || node->op == "Cast";
    if (role != Role::moves && role != Role::reshapes && !scales) return false;
    value = node->inputs[node->op == "Mul" && editor.graph().peek(node->inputs[0]) ? 1 : 0];
  }
  return false;
}

}  // namespace

void mend_phases(Graph& graph, const Registry& registry) {
  if (std::ranges::find(graph.nodes, "Atan", &Node::op) == graph.nodes.end()) return;
  simplify(graph, registry);
  const Pattern im = any(is_spectrum), re = any(), pi = near(std::numbers::pi);
  const Pattern slope = im / re;
  const Pattern angle = op("Atan", {slope});
  // These two may have other readers, so they are looked at apart.
  const Pattern is_above = any(), is_left = any();
  const Pattern turned = op("Where", {is_above, angle + pi, angle - near(std::numbers::pi)});
  const Pattern atan2 = op("Where", {is_left, turned, angle});

  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    Match match(editor);
    if (node.op != "Where" || !match.at(node.outputs[0], atan2)) return;
    const auto compares = [&](const Pattern& result, const char* name, const Pattern& operand) {
      Match comparison(editor);
      const Pattern x = any();
      return comparison.at(match[result], op(name, {x, 0.0})) && comparison[x] == match[operand];
    };
    if (!compares(is_above, "Greater", im) || !compares(is_left, "Less", re)) return;
    const ValueId zero = editor.scalar(0, editor.dtype(match[im]));
    const auto is_zero = [&](const Pattern& part) {
      return editor.add("Equal", {match[part], zero});
    };
    editor.set_input(match.node(turned), 0, editor.add("GreaterOrEqual", {match[im], zero}));
    const ValueId is_origin = editor.add("And", {is_zero(im), is_zero(re)});
    editor.set_input(match.node(angle), 0, editor.add("Where", {is_origin, zero, match[slope]}));
  });
}

}  // namespace onnxrun
