#include <cmath>
#include <numbers>

#include "ops/fusions/transformer/passes.hpp"
#include "ops/fusions/transformer/spelling.hpp"

namespace onnxrun {
namespace {

/// Matches x * gate(x) at one Mul or Div.
class GatedInput : Spelling {
 public:
  GatedInput(Editor& editor, DType dtype)
      : Spelling(editor), editor_(editor), dtype_(dtype), tolerance_(tolerance_of(dtype)) {}

  void match(const Node& node) {
    const Monomial whole = product(node);
    if (whole.factors.size() != 2) return;
    for (const size_t side : {0, 1}) {
      x_ = whole.factors[side];
      const ValueId gate = whole.factors[1 - side];
      if (match_swish(node, whole.coefficient, gate) || match_gelu(node, whole.coefficient, gate)) {
        return;
      }
    }
  }

 private:
  /// Constants are rounded to the tensor's type. float64 is taken at its word.
  static double tolerance_of(DType dtype) {
    return dtype == DType::float64 ? 1e-15 : dtype == DType::float32 ? 2e-6 : 1e-3;
  }
  bool near(double value, double wanted) const {
    return std::abs(value - wanted) <= tolerance_ * wanted;
  }
  /// Whether `value` is coefficient * x^power.
  bool is_term(ValueId value, double coefficient, size_t power) {
    const Monomial term = product(value);
    return near(term.coefficient, coefficient) && term.factors == std::vector(power, x_);
  }

  bool match_swish(const Node& node, double coefficient, ValueId gate) {
    const Node* sigmoid = inner(gate, "Sigmoid");
    if (!sigmoid || coefficient != 1) return false;
    const Monomial argument = product(sigmoid->inputs[0]);
    const auto alpha = static_cast<float>(argument.coefficient);
    if (argument.factors != std::vector{x_} ||
        !near(std::abs(alpha), std::abs(argument.coefficient)))
      return false;
    return replace(node, "Swish", {{"alpha", alpha}});
  }

  bool match_gelu(const Node& node, double coefficient, ValueId gate) {
    const auto sum = plus_scalar(gate);
    if (coefficient != 0.5 || !sum || sum->first != 1) return false;
    if (const Node* erf = inner(sum->second, "Erf")) {
      return is_term(erf->inputs[0], 1 / std::numbers::sqrt2, 1) && replace(node, "Gelu", {});
    }
    const Node* tanh = inner(sum->second, "Tanh");
    return tanh && is_tanh_argument(product(tanh->inputs[0])) &&
           replace(node, "Gelu", {{"approximate", std::string_view("tanh")}});
  }

  /// sqrt(2 / pi) times x + c x^3, or times x (1 + c x^2).
  bool is_tanh_argument(const Monomial& argument) {
    constexpr double kCubic = 0.044715;
    const std::vector<ValueId>& factors = argument.factors;
    if (!near(argument.coefficient, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) return false;
    if (factors.size() == 1) {
      const Node* sum = inner(factors[0], "Add");
      return sum && (sum->inputs[0] == x_ || sum->inputs[1] == x_) &&
             is_term(other_operand(*sum, x_), kCubic, 3);
    }
    if (factors.size() != 2 || (factors[0] != x_ && factors[1] != x_)) return false;
    const auto sum = plus_scalar(factors[factors[0] == x_ ? 1 : 0]);
    return sum && sum->first == 1 && is_term(sum->second, kCubic, 2);
  }

  /// What a bias or a filter shows of the input's rank.
  size_t least_rank_of_input() const {
    const Node* node = editor_.producer(x_);
    if (!node || (node->op != "Add" && node->op != "Conv")) return 0;
    size_t least = 0;
    for (const ValueId input : {node->inputs[0], node->inputs[1]}) {
      if (const Tensor* constant = editor_.graph().peek(input))
        least = std::max(least, constant->rank());
    }
    return least;
  }

  bool replace(const Node& node, std::string_view op, Attributes attributes) {
    if (!editor_.registry().has(op)) return false;
    if (rank() <= least_rank_of_input()) {
      editor_.replace(node.outputs, op, {x_}, std::move(attributes));
      return true;
    }
    // The formula's constants may raise the result's rank.
    const Tensor one = Tensor::scalar(1.0F).cast(dtype_).reshaped(Shape::filled(rank(), 1));
    editor_.replace(node.outputs, "Mul",
                    {editor_.add(op, {x_}, std::move(attributes)), editor_.constant(one)});
    return true;
  }

  Editor& editor_;
  DType dtype_;
  double tolerance_;
  ValueId x_ = kNoValue;
};

}  // namespace

void recognize_activations(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if ((node.op != "Mul" && node.op != "Div") || node.attributes.has("broadcast")) return;
    const DType dtype = editor.dtype(node.inputs[0]);
    if (is_float(dtype) && node.outputs[0] != kNoValue) GatedInput(editor, dtype).match(node);
  });
}

}  // namespace onnxrun
