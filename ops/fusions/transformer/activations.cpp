#include <cmath>
#include <numbers>

#include "ops/fusions/pattern.hpp"
#include "ops/fusions/transformer/passes.hpp"

namespace onnxrun {

void recognize_activations(Graph& graph, const Registry& registry) {
  using namespace pattern;
  constexpr double kRoot = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Pattern x = any();
  const Pattern alpha = number();
  const Pattern swish = x * op("Sigmoid", {x * alpha});
  const Pattern gelu = x * (op("Erf", {x / near(std::numbers::sqrt2)}) + 1) * 0.5;
  const Pattern cubic = near(kRoot) * (x + near(kCubic) * x * x * x) |
                        near(kRoot) * x * (1 + near(kCubic) * x * x) |
                        x * (near(kRoot) + near(kRoot * kCubic) * x * x);
  const Pattern tanh_gelu = x * (op("Tanh", {cubic}) + 1) * 0.5;

  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (node.op != "Mul" && node.op != "Div") return;
    const ValueId y = node.outputs[0];
    if (!is_float(editor.dtype(y))) return;
    Match match(editor);
    // An attribute holds alpha as a float32.
    const auto alpha_fits = [&] {
      const auto held = static_cast<float>(match.number(alpha));
      return editor.dtype(y) == DType::float64 ? held == match.number(alpha) : std::isnormal(held);
    };
    if (registry.has("Swish") && match.at(y, swish, alpha_fits)) {
      editor.replace({y}, "Swish", {match[x]},
                     {{"alpha", static_cast<float>(match.number(alpha))}});
    } else if (registry.has("Gelu") && match.at(y, gelu | tanh_gelu)) {
      const std::string_view form = match.has(gelu) ? "none" : "tanh";
      editor.replace({y}, "Gelu", {match[x]}, {{"approximate", form}});
    }
  });
}

}  // namespace onnxrun
