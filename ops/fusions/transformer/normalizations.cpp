
#include "ops/fusions/transformer/passes.hpp"
#include "ops/fusions/transformer/spelling.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

constexpr std::string_view kFused = "onnxrun:Standardize";

/// Matches a normalisation outwards from the square root in its middle.
class SpelledNormalization : Spelling {
 public:
  explicit SpelledNormalization(Editor& editor) : Spelling(editor), editor_(editor) {}

  void match(const Node& root) {
    if (!match_variance(root.inputs[0])) return;
    ValueId factor = root.outputs[0];
    if (root.op == "Sqrt") {
      const Node* reader = read_by(factor, {});
      if (!reader) return;
      const bool divides = reader->op == "Div" && reader->inputs[1] == factor;
      if (divides && reader->inputs[0] == deviation_) return finish(reader->outputs[0], kNoValue);
      if (reader->op != "Reciprocal" && !(divides && scalar(reader->inputs[0]) == 1)) return;
      factor = reader->outputs[0];
    }
    // TensorFlow and JAX put the scale into the factor first.
    const ValueId scale = take_parameter(factor, "Mul");
    const Node* apply = read_by(factor, "Mul");
    if (apply && other_operand(*apply, factor) == deviation_) {
      return finish(apply->outputs[0], scale);
    }
    match_folded_mean(factor, scale);
  }

 private:
  struct Mean {
    ValueId of;
    /// Empty for global pooling.
    std::vector<int64_t> axes;
    bool operator==(const Mean&) const = default;
  };

  std::optional<Mean> mean_at(ValueId value) const {
    if (const Node* pool = made_by(value, "GlobalAveragePool")) return Mean{pool->inputs[0], {}};
    const Node* node = made_by(value, "ReduceMean");
    if (!node || node->attributes.integer("keepdims") == 0) return std::nullopt;
    const std::span<const int64_t> listed = node->attributes.integers("axes");
    Mean mean{node->inputs[0], {listed.begin(), listed.end()}};
    if (node->input(1) != kNoValue) {
      const Tensor* axes = editor_.graph().constant(node->inputs[1]);
      if (axes) mean.axes = to_integers(*axes);
    }
    return mean.axes.empty() ? std::nullopt : std::optional(mean);
  }

  /// mean(deviation^2) + epsilon, where the deviation may be x - mean(x).
  bool match_variance(ValueId value) {
    const auto sum = plus_scalar(value);
    const auto variance = sum ? mean_at(sum->second) : std::nullopt;
    if (!variance) return false;
    const Monomial square = product(variance->of);
    if (square.coefficient != 1 || square.factors.size() != 2 ||
        square.factors[0] != square.factors[1]) {
      return false;
    }
    epsilon_ = sum->first;
    axes_ = variance->axes;
    x_ = deviation_ = square.factors[0];
    const Node* subtract = made_by(deviation_, "Sub");
    if (subtract && mean_at(subtract->inputs[1]) == Mean{subtract->inputs[0], axes_}) {
      x_ = subtract->inputs[0];
      mean_ = subtract->inputs[1];
    }
    // An attribute holds epsilon as a float32.
    return is_float(editor_.dtype(x_)) && static_cast<float>(epsilon_) == epsilon_;
  }

  /// If `value` goes only into this operator with a constant, returns that and moves `value` on.
  ValueId take_parameter(ValueId& value, std::string_view op) const {
    const Node* node = read_by(value, op);
    if (!node) return kNoValue;
    const ValueId parameter = other_operand(*node, value);
    const Tensor* constant = editor_.graph().peek(parameter);
    if (!constant || constant->size() == 1) return kNoValue;
    value = node->outputs[0];
    return parameter;
  }

  /// x * factor + (bias - mean * factor), as in tf.nn.batch_normalization.
  void match_folded_mean(ValueId factor, ValueId scale) {
    if (mean_ == kNoValue || editor_.readers(factor).size() != 2) return;
    const auto times_factor = [&](ValueId value) {
      for (const Node* node : editor_.readers(factor)) {
        const bool found =
            made_by(node->outputs[0], "Mul") && other_operand(*node, factor) == value;
        if (found) return node->outputs[0];
      }
      return kNoValue;
    };
    const Node* shift = read_by(times_factor(mean_), "Sub");
    const Node* sum = read_by(times_factor(x_), "Add");
    if (shift && sum && editor_.graph().peek(shift->inputs[0]) &&
        other_operand(*sum, times_factor(x_)) == shift->outputs[0]) {
      fuse(sum->outputs[0], scale, shift->inputs[0]);
    }
  }

  void finish(ValueId result, ValueId scale) {
    if (scale == kNoValue) scale = take_parameter(result, "Mul");
    const ValueId bias = take_parameter(result, "Add");
    fuse(result, scale, bias);
  }

  void fuse(ValueId result, ValueId scale, ValueId bias) {
    editor_.fuse({result}, kFused, {x_, scale, bias},
                 {{"axes", axes_},
                  {"epsilon", static_cast<float>(epsilon_)},
                  {"centre", mean_ != kNoValue ? 1 : 0},
                  {"least_rank", static_cast<int64_t>(rank())}});
  }

  Editor& editor_;
  ValueId x_ = kNoValue;
  ValueId mean_ = kNoValue;
  ValueId deviation_ = kNoValue;
  std::vector<int64_t> axes_;
  double epsilon_ = 0;
};

}  // namespace

void recognize_normalizations(Graph& graph, const Registry& registry) {
  if (!registry.has(kFused)) return;
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    const Tensor* power = node.op == "Pow" ? editor.graph().peek(node.inputs[1]) : nullptr;
    const bool inverse_root =
        power && power->rank() == 0 && Spelling(editor).scalar(node.inputs[1]) == -0.5;
    if (node.op == "Sqrt" || inverse_root) SpelledNormalization(editor).match(node);
  });
}

}  // namespace onnxrun
