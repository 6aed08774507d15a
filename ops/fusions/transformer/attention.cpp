#include "ops/fusions/operators/attention.hpp"

#include <algorithm>

#include "ops/common/arguments.hpp"
#include "ops/families/movement/move.hpp"
#include "ops/fusions/movement/axis_rules.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/pattern.hpp"
#include "ops/fusions/transformer/passes.hpp"

namespace onnxrun {
namespace {

using namespace pattern;
using namespace fused_attention;

/// Bounds every walk, which keeps the pass linear.
constexpr int kLongestChain = 12;

// Constant operands are better off packed.
bool is_variable(const Editor& editor, ValueId value) { return !editor.graph().peek(value); }

/// One number: a constant, or such as 1 / sqrt(depth).
bool is_factor(const Editor& editor, ValueId value) {
  const Shape* shape = editor.shape(value);
  return shape != nullptr && count_of(*shape) == 1;
}

struct Formula {
  static Pattern scale(const Pattern& x, const Pattern& by) { return op("Mul", {x, by}) | x / by; }

  const Pattern q = any(), k = any(is_variable), v = any(is_variable);
  const Pattern factor = any(is_factor), second_factor = any(is_factor);
  const Pattern condition = any(), fill = number(), first_mask = any(), mask = any();

  const Pattern product = op("MatMul", {q, k});
  const Pattern scaled_once = scale(product, factor);
  const Pattern scaled_twice = scale(scaled_once, second_factor);
  const Pattern scaled = product | scaled_once | scaled_twice;
  const Pattern selected =
      op("Where", {condition, scaled, fill}) | op("Where", {condition, fill, scaled});
  const Pattern scores = scaled | selected | ((scaled | selected | (scaled + first_mask)) + mask);
  const Pattern softmax = op("Softmax", {scores});
  // PyTorch adds this for rows that are all masked.
  const Pattern guarded = op("Where", {op("IsNaN", {softmax}), 0.0, softmax});
  const Pattern attention = op("MatMul", {softmax | guarded, v});
  const Pattern scaled_operand = scale(q, factor);
};

/// Whether shapes allow the kernel is for the fused node's `prepare`.
class Fusion {
 public:
  Fusion(Editor& editor, const Formula& formula) : editor_(editor), f_(formula), match_(editor) {}

  void fuse_at(ValueId result) {
    const auto fits = [&] {
      const auto keeps_rank = [&](const Pattern& scaled, const Pattern& factor) {
        return !match_.has(scaled) || fits_rank(match_[factor], match_[f_.product]);
      };
      return (!match_.has(f_.fill) || match_.number(f_.fill) != 0) &&
             keeps_rank(f_.scaled_once, f_.factor) && keeps_rank(f_.scaled_twice, f_.second_factor);
    };
    if (!match_.at(result, f_.attention, fits)) return;

    inputs_ = {kNoValue, kNoValue, kNoValue, first_mask(), match_[f_.mask], match_[f_.condition]};
    if (match_.has(f_.scaled_once)) take_factor(match_.node(f_.scaled_once), match_[f_.factor]);
    if (match_.has(f_.scaled_twice))
      take_factor(match_.node(f_.scaled_twice), match_[f_.second_factor]);
    const std::array sources{follow(match_[f_.q], kQ), follow(match_[f_.k], kK),
                             follow(match_[f_.v], kV)};
    std::ranges::copy(sources, inputs_.begin());
    const Attributes attributes{{"axis", match_.node(f_.softmax).attributes.integer("axis")},
                                {"selects", match_.has(f_.selected) ? 1 : 0},
                                {"hide_nan", match_.has(f_.guarded) ? 1 : 0}};

    // The kernel writes its result in any order of axes.
    Node* transpose = element_reader(result);
    const std::optional<Shape> order = transpose_order(transpose);
    if (order) transpose->attributes.set({"part", kTransposedResult});
    const ValueId output = order ? transpose->outputs[0] : result;
    if (!editor_.fuse({output}, kFusedAttention, std::move(inputs_), attributes)) return;
    if (order && !editor_.readers(result).empty()) {
      editor_.redirect(result, editor_.transpose(output, inverse(*order)));
    }
  }

 private:
  bool fits_rank(ValueId factor, ValueId operand) const {
    const Shape* shape = editor_.shape(operand);
    return editor_.shape(factor)->size() <= (shape != nullptr ? shape->size() : 0);
  }

  /// A mask that selects is the fill where it applies, and 0 elsewhere.
  ValueId first_mask() {
    if (!match_.has(f_.selected)) return match_[f_.first_mask];
    std::vector<ValueId> inputs = match_.node(f_.selected).inputs;
    inputs[inputs[1] == match_[f_.fill] ? 2 : 1] =
        editor_.scalar(0, editor_.dtype(match_[f_.fill]));
    return editor_.add("Where", std::move(inputs));
  }

  void take_argument(ValueId value) {
    if (value != kNoValue && is_variable(editor_, value)) inputs_.push_back(value);
  }

  void take_factor(Node& node, ValueId factor) {
    node.attributes.set(
        {"part", node.inputs[1] == factor ? kScaledBySecondInput : kScaledByFirstInput});
    take_argument(factor);
  }

  /// The node that alone reads the elements of a value, once. Others may ask for its shape.
  Node* element_reader(ValueId value) const {
    const auto readers = editor_.readers(value);
    const bool alone = std::ranges::count_if(readers, reads_elements) == 1;
    return alone && !editor_.is_output(value) ? *std::ranges::find_if(readers, reads_elements)
                                              : nullptr;
  }

  /// Goes back from an operand through the moves, and for q and k the factors, that serve it alone,
  /// and returns their source.
  ValueId follow(ValueId value, Input operand) {
    for (int length = 0; length < kLongestChain; ++length) {
      Node* node = editor_.producer(value);
      if (node == nullptr) break;
      if (const ValueId visible = open_cache(value); visible != kNoValue) {
        value = visible;
      } else if (element_reader(value) && mover_of(*node)) {
        node->attributes.set({"part", operand});
        for (const ValueId input : std::span(node->inputs).subspan(1)) take_argument(input);
        value = node->inputs[0];
      } else if (Match scaling(editor_); operand != kV && editor_.readers(value).size() == 1 &&
                                         element_reader(value) &&
                                         scaling.at(value, f_.scaled_operand) &&
                                         fits_rank(scaling[f_.factor], scaling[f_.q])) {
        take_factor(*node, scaling[f_.factor]);
        value = scaling[f_.q];
      } else {
        break;
      }
    }
    return value;
  }

  /// If `value` is an output that appends to an input, or such a one widened to float32, makes it a
  /// cache, and has its reader take a slice of the cache's storage, which it returns.
  ValueId open_cache(ValueId value) {
    const Node* cast = editor_.producer(value, "Cast");
    const ValueId present = cast != nullptr ? cast->inputs[0] : value;
    const Node* concat = editor_.producer(present, "Concat");
    if (concat == nullptr || concat->inputs.size() != 2 || !editor_.is_output(present) ||
        std::ranges::count_if(editor_.readers(present), reads_elements) != 1 ||
        editor_.producer(concat->inputs[0]) || !is_variable(editor_, concat->inputs[0])) {
      return kNoValue;
    }
    const auto readers = editor_.readers(value);
    const DType stored = editor_.dtype(value);
    const bool widens = stored == DType::float32 && is_float(editor_.dtype(present)) &&
                        size_of(editor_.dtype(present)) == 2;
    if (cast != nullptr && !(widens && readers.size() == 1 && element_reader(value))) {
      return kNoValue;
    }
    Node& reader = **std::ranges::find_if(readers, reads_elements);
    const int64_t axis = concat->attributes.integer_or("axis", 1);
    const ValueId storage = editor_.add_value(stored);
    const ValueId length = editor_.add_value(DType::int64);
    editor_.replace({present, storage, length}, kAppendToCache, concat->inputs,
                    {{"axis", axis}, {"widens", widens ? 1 : 0}});
    const ValueId visible =
        editor_.add("Slice", {storage, editor_.integers({0}), length, editor_.integers({axis})});
    editor_.set_input(reader, std::ranges::find(reader.inputs, value) - reader.inputs.begin(),
                      visible);
    return visible;
  }

  Editor& editor_;
  const Formula& f_;
  Match match_;
  std::vector<ValueId> inputs_;
};

}  // namespace

void recognize_attention(Graph& graph, const Registry& registry) {
  for (const std::string_view op : {kFusedAttention, kAppendToCache, {"Slice"}, {"Transpose"}}) {
    if (!registry.has(op)) return;
  }
  const Formula formula;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (node.op == "MatMul" && is_float(editor.dtype(node.outputs[0]))) {
      Fusion(editor, formula).fuse_at(node.outputs[0]);
    }
  });
}

}  // namespace onnxrun
