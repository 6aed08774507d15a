#include "ops/fusions/pattern.hpp"
#include "ops/fusions/transformer/passes.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

using namespace pattern;

constexpr std::string_view kFused = "onnxrun:Standardize";

/// Empty for global pooling, and for a mean whose axes are not listed as constants.
std::vector<int64_t> axes_of(const Editor& editor, const Node& mean) {
  if (const Tensor* axes = editor.graph().constant(mean.input(1))) return to_integers(*axes);
  const std::span<const int64_t> listed = mean.attributes.integers("axes");
  return {listed.begin(), listed.end()};
}

Pattern mean(const Pattern& x) {
  const Test keeps_listed_axes = [](const Editor& editor, ValueId value) {
    const Node& node = *editor.producer(value);
    return node.attributes.integer("keepdims") != 0 && !axes_of(editor, node).empty();
  };
  return op("ReduceMean", {x}, keeps_listed_axes) | op("GlobalAveragePool", {x});
}

bool is_parameter(const Editor& editor, ValueId value) {
  const Tensor* constant = editor.graph().peek(value);
  return constant != nullptr && constant->size() != 1;
}

struct Normalization {
  void match_at(Editor& editor, ValueId result) const {
    Match match(editor);
    const auto fits = [&] {
      const auto axes = axes_of(editor, match.node(variance));
      // An attribute holds epsilon as a float32.
      return static_cast<float>(match.number(epsilon)) == match.number(epsilon) &&
             (!match.has(centre) ||
              (match[deviation] != match[x] && axes_of(editor, match.node(centre)) == axes));
    };
    if (!match.at(result, formula, fits)) return;

    // If the result goes only into this step, takes it in, and returns its parameter.
    const auto take = [&](const Pattern& step, const Pattern& parameter) {
      Match next(editor);
      if (!next.after(result, x, step)) return kNoValue;
      result = next[step];
      return next[parameter];
    };
    const bool is_complete = match.has(bias);
    const ValueId scales = is_complete || match.has(scale) ? match[scale] : take(scaled, scale);
    const ValueId biases = is_complete ? match[bias] : take(shifted, bias);
    editor.fuse({result}, kFused, {match[x], scales, biases},
                {{"axes", axes_of(editor, match.node(variance))},
                 {"epsilon", static_cast<float>(match.number(epsilon))},
                 {"centre", match.has(centre) ? 1 : 0}});
  }

  const Pattern x = any(), scale = any(is_parameter), bias = any(is_parameter), epsilon = number();
  const Pattern centre = mean(x);
  const Pattern deviation = (x - centre) | x;
  const Pattern variance = mean(deviation * deviation);
  const Pattern root = op("Sqrt", {variance + epsilon});
  const Pattern inverse_root =
      op("Reciprocal", {root}) | 1 / root | op("Pow", {variance + epsilon, -0.5});
  // TensorFlow and JAX put the scale into the factor first, and the former the mean into the bias.
  const Pattern factor = inverse_root * scale | inverse_root;
  const Pattern formula = deviation / root | deviation * inverse_root |
                          deviation * inverse_root * scale |
                          (x * factor + (bias - centre * factor));
  const Pattern scaled = x * scale;
  const Pattern shifted = x + bias;
};

}  // namespace

void recognize_normalizations(Graph& graph, const Registry& registry) {
  if (!registry.has(kFused)) return;
  const Normalization normalization;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    const bool may_end = node.op == "Div" || node.op == "Mul" || node.op == "Add";
    if (may_end && is_float(editor.dtype(node.outputs[0]))) {
      normalization.match_at(editor, node.outputs[0]);
    }
  });
}

}  // namespace onnxrun
