#include <algorithm>

#include "ops/families/movement/move.hpp"
#include "ops/fusions/transformer/passes.hpp"
#include "ops/fusions/transformer/spelling.hpp"

namespace onnxrun {
namespace {

constexpr std::string_view kFused = "onnxrun:Attention";
/// Bounds every walk, which keeps the pass linear.
constexpr int kLongestChain = 12;
constexpr int kMostMasks = 3;
/// Adding this to a score leaves nothing of the score.
constexpr double kOverwhelming = -1e30;

bool is_shape(const Node* node) { return node->op == "Shape"; }

/// Matches attention outwards from its Softmax. Whether shapes allow it is for
/// ops/fusions/operators/attention.cpp.
class SpelledAttention : Spelling {
 public:
  explicit SpelledAttention(Editor& editor) : Spelling(editor), editor_(editor) {}

  void match(const Node& softmax) {
    const ValueId probabilities = skip_nan_guard(softmax.outputs[0]);
    const Node* weigh = read_by(probabilities, "MatMul");
    if (!weigh || weigh->inputs[0] != probabilities || !is_float(editor_.dtype(probabilities)))
      return;
    const Node* score = find_product(softmax.inputs[0], kMostMasks);
    // Constant operands are better off packed.
    if (!score || is_constant(score->inputs[1]) || is_constant(weigh->inputs[1])) return;

    std::vector<ValueId> inputs{follow(score->inputs[0], true), follow(score->inputs[1], true),
                                follow(weigh->inputs[1], false), combined_mask()};
    const ValueId result = take_transpose(weigh->outputs[0]);
    for (const ValueId operand : operands_) {
      if (operand != kNoValue && !is_constant(operand)) inputs.push_back(operand);
    }
    editor_.fuse({result}, kFused, std::move(inputs),
                 {{"axis", softmax.attributes.integer("axis")},
                  {"hide_nan", probabilities != softmax.outputs[0] ? 1 : 0}});
  }

 private:
  bool is_constant(ValueId value) const { return editor_.graph().peek(value) != nullptr; }
  ValueId integers(std::initializer_list<int64_t> values) {
    return editor_.constant(Tensor::of(values, {std::ssize(values)}));
  }

  /// Where(IsNaN(p), 0, p), which PyTorch adds for rows that are all masked.
  ValueId skip_nan_guard(ValueId p) {
    if (p == kNoValue) return p;
    for (const Node* reader : editor_.readers(p)) {
      const Node* where = reader->op == "IsNaN" ? read_by(reader->outputs[0], "Where") : nullptr;
      if (where && where->inputs[2] == p && scalar(where->inputs[1]) == 0 && rank() <= 2) {
        return where->outputs[0];
      }
    }
    return p;
  }

  /// A scalar constant, or arithmetic on a shape as in 1 / sqrt(depth).
  bool is_factor(ValueId value, int depth = kLongestChain) const {
    if (const Tensor* constant = editor_.graph().peek(value)) return constant->size() == 1;
    const Node* node = editor_.producer(value);
    if (!node || depth == 0) return false;
    if (is_shape(node) || node->op == "onnxrun:ShapeAfter") return true;
    constexpr std::string_view kSteps[] = {"Sqrt",  "Cast",   "Div",     "Pow",    "Reciprocal",
                                           "Slice", "Gather", "Squeeze", "Reshape"};
    return std::ranges::find(kSteps, node->op) != std::end(kSteps) &&
           is_factor(node->inputs[node->op == "Div" && is_constant(node->inputs[0]) ? 1 : 0],
                     depth - 1);
  }

  /// The node that makes `value` by scaling, with the factor put second.
  const Node* scaling(ValueId value) {
    Node* node = inner(value, "Mul");
    if (node && !is_factor(node->inputs[1]) && is_factor(node->inputs[0])) {
      std::swap(node->inputs[0], node->inputs[1]);
    }
    if (!node) node = inner(value, "Div");
    return node && is_factor(node->inputs[1]) ? node : nullptr;
  }

  const Node* find_scaled_product(ValueId value) {
    std::vector<ValueId> factors;
    for (const Node* node; factors.size() < kLongestChain && (node = scaling(value));) {
      factors.push_back(node->inputs[1]);
      value = node->inputs[0];
    }
    const Node* product = inner(value, "MatMul");
    if (product) operands_.insert(operands_.end(), factors.begin(), factors.end());
    return product;
  }

  /// Goes back through masks that are added, then one that selects, then factors.
  const Node* find_product(ValueId value, int masks) {
    const Node* sum = masks > 0 ? inner(value, "Add") : nullptr;
    for (size_t side = 0; sum && side < 2; ++side) {
      if (const Node* product = find_product(sum->inputs[side], masks - 1)) {
        masks_.push_back(sum->inputs[1 - side]);
        return product;
      }
    }
    const Node* where = inner(value, "Where");
    for (size_t side = 1; where && side < 3; ++side) {
      if (!(scalar(where->inputs[3 - side]).value_or(0) < kOverwhelming)) continue;
      if (const Node* product = find_scaled_product(where->inputs[side])) {
        std::vector<ValueId> inputs = where->inputs;
        inputs[side] = editor_.constant(Tensor::zeros(editor_.dtype(inputs[3 - side]), {}));
        masks_.push_back(editor_.add("Where", inputs));
        operands_.push_back(inputs[0]);
        return product;
      }
    }
    return find_scaled_product(value);
  }

  ValueId combined_mask() {
    if (masks_.empty()) return kNoValue;
    ValueId sum = masks_[0];
    for (size_t i = 1; i < masks_.size(); ++i) sum = editor_.add("Add", {sum, masks_[i]});
    if (masks_.size() > 1) operands_.insert(operands_.end(), masks_.begin(), masks_.end());
    return sum;
  }

  /// The one node that reads the elements of `value`, or null.
  Node* element_reader(ValueId value) const {
    const auto readers = editor_.readers(value);
    if (std::ranges::count_if(readers, is_shape) + 1 != std::ssize(readers)) return nullptr;
    return *std::ranges::find_if_not(readers, is_shape);
  }

  /// Has the Shape nodes that read `value` take their answer from `whole()` instead.
  template <class Whole>
  void answer_shape_readers(ValueId value, const Whole& whole) {
    const std::vector<Node*> readers(editor_.readers(value).begin(), editor_.readers(value).end());
    for (const Node* reader : readers) {
      if (!is_shape(reader)) continue;
      editor_.replace(reader->outputs, "Slice",
                      {whole(), integers({reader->attributes.integer_or("start", 0)}),
                       integers({reader->attributes.integer_or("end", INT64_MAX)})});
    }
  }

  ValueId shape_after(const Node& move) {
    Attributes attributes = move.attributes;
    attributes.set({"operator", std::string_view(move.op)});
    attributes.set({"opset", move.opset});
    std::vector<ValueId> inputs = move.inputs;
    inputs[0] = editor_.add("Shape", {inputs[0]});
    return editor_
        .replace({editor_.add_value(DType::int64)}, "onnxrun:ShapeAfter", inputs, attributes)
        .outputs[0];
  }

  /// Goes back from an operand through the moves, and perhaps factors, that serve it alone, and
  /// returns their source.
  ValueId follow(ValueId value, bool through_factors) {
    for (int length = 0; length < kLongestChain; ++length) {
      if (!editor_.is_output(value) && element_reader(value)) {
        const Node* node = editor_.producer(value);
        if (node && mover_of(*node)) {
          answer_shape_readers(value, [&] { return shape_after(*node); });
        } else {
          node = through_factors ? scaling(value) : nullptr;
        }
        if (!node) break;
        operands_.insert(operands_.end(), node->inputs.begin() + 1, node->inputs.end());
        value = node->inputs[0];
      } else if (const ValueId visible = open_cache(value); visible != kNoValue) {
        value = visible;
      } else {
        break;
      }
    }
    return value;
  }

  /// If `present` is an output that appends to an input, makes it a cache, and has its reader take
  /// a slice of the cache's storage, which it returns.
  ValueId open_cache(ValueId present) {
    const Node* concat = editor_.producer(present, "Concat");
    Node* reader = element_reader(present);
    if (!concat || !reader || concat->inputs.size() != 2 || editor_.producer(concat->inputs[0]) ||
        is_constant(concat->inputs[0])) {
      return kNoValue;
    }
    const int64_t axis = concat->attributes.integer_or("axis", 1);
    const ValueId storage = editor_.add_value(editor_.dtype(present));
    const ValueId length = editor_.add_value(DType::int64);
    editor_.replace({present, storage, length}, "onnxrun:AppendToCache", concat->inputs,
                    {{"axis", axis}});
    const ValueId visible =
        editor_.add("Slice", {storage, integers({0}), length, integers({axis})});
    editor_.set_input(*reader, std::ranges::find(reader->inputs, present) - reader->inputs.begin(),
                      visible);
    return visible;
  }

  /// The kernel writes its result in any order of axes.
  ValueId take_transpose(ValueId result) {
    const Node* node = editor_.is_output(result) ? nullptr : element_reader(result);
    if (!node || node->op != "Transpose") return result;
    const std::span<const int64_t> order = node->attributes.integers("perm");
    if (order.empty() || order.size() > 4) return result;
    Tensor inverse(DType::int64, {std::ssize(order)});
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) {
      const int64_t position = std::ranges::find(order, axis) - order.begin();
      if (position == std::ssize(order)) return result;
      inverse.data<int64_t>()[axis] = position;
    }
    answer_shape_readers(result, [&] {
      return editor_.add("Gather",
                         {editor_.add("Shape", {node->outputs[0]}), editor_.constant(inverse)});
    });
    return node->outputs[0];
  }

  Editor& editor_;
  std::vector<ValueId> masks_;
  /// What else the matched nodes read: shapes, bounds, factors and conditions.
  std::vector<ValueId> operands_;
};

}  // namespace

void recognize_attention(Graph& graph, const Registry& registry) {
  if (!registry.has(kFused)) return;
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == "Softmax") SpelledAttention(editor).match(node);
  });
}

}  // namespace onnxrun
