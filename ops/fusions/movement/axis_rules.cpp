#include "ops/fusions/movement/axis_rules.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/common/arguments.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

using Kind = NamedRule::Kind;

struct Family {
  NamedRule rule;
  std::string_view names;
};

constexpr float kReduced = 1.0f / 16;

constexpr NamedRule kBroadcast = {.kind = Kind::broadcast, .all_inputs = true};

// The elementwise operators that broadcast in the usual way need no entry.
constexpr Family kFamilies[] = {
    {{Kind::each}, "CastLike Clip DynamicQuantizeLinear Identity onnxrun:LookUp"},
    {kBroadcast, "PRelu onnxrun:QuantizedBinary"},
    {{Kind::axis},
     "DequantizeLinear Gather Hardmax LogSoftmax LpNormalization QuantizeLinear Softmax"},
    {{.kind = Kind::axis, .all_inputs = true}, "Concat"},
    {{.kind = Kind::axis, .all_outputs = true}, "Split"},
    {{.kind = Kind::axis, .growth = kReduced}, "ArgMax ArgMin"},
    {{.kind = Kind::axes, .argument = 1, .growth = kReduced},
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare"},
    {{.kind = Kind::axes, .argument = 1, .drops_axes = true}, "Squeeze"},
    {{.kind = Kind::axes, .argument = 3, .growth = 0.5}, "Slice"},
    {{.kind = Kind::pad, .argument = 3}, "Pad"},
    {{.kind = Kind::resize, .growth = 4}, "Resize Upsample"},
    {{.kind = Kind::tile, .growth = 4}, "Tile"},
};

const NamedRule* general_rule(const Node& node) {
  static const auto kRules = [] {
    std::unordered_map<std::string_view, const NamedRule*> rules;
    for (const Family& family : kFamilies) {
      for (size_t first = 0, last = 0; first < family.names.size(); first = last + 1) {
        last = std::min(family.names.find(' ', first), family.names.size());
        rules[family.names.substr(first, last - first)] = &family.rule;
      }
    }
    return rules;
  }();
  const auto found = kRules.find(node.op);
  if (found != kRules.end()) return found->second;
  const ElementwiseOp* op = as_elementwise(node);
  return op != nullptr && (op->align == nullptr || op->align == align_legacy) ? &kBroadcast
                                                                              : nullptr;
}

// The number of entries in an input that is a constant: 0 if it is left out, -1 if it varies.
int64_t constant_size(const Node& node, size_t input, const Graph& graph) {
  if (node.input(input) == kNoValue) return 0;
  const Tensor* tensor = graph.peek(node.inputs[input]);
  return tensor != nullptr ? static_cast<int64_t>(tensor->size()) : -1;
}

// The axes as a node gives them; nothing if they vary or are too many.
std::optional<Shape> given_axes(const Node& node, const NamedRule& rule, Graph& graph) {
  if (rule.kind == Kind::axis) return Shape{node.attributes.integer_or("axis", 1)};
  std::span<const int64_t> axes = node.attributes.integers("axes");
  if (rule.argument > 0 && node.input(rule.argument) != kNoValue) {
    const Tensor* list = graph.constant(node.inputs[rule.argument]);
    if (list == nullptr || list->rank() != 1 || list->size() > kMaxRank) return std::nullopt;
    return Shape(to_integers(*list));
  }
  if (axes.size() > kMaxRank) return std::nullopt;
  return Shape(axes);
}

void set_axes(Node& node, const NamedRule& rule, const Shape& axes, Graph& graph) {
  if (rule.kind == Kind::axis) {
    node.attributes.set({"axis", axes[0]});
  } else if (node.attributes.has("axes")) {
    node.attributes.set({"axes", axes});
  } else {
    // Slice wants its axes in the type of its other lists.
    const DType dtype = graph.peek(node.inputs[rule.argument])->dtype();
    node.inputs[rule.argument] =
        graph.add_constant(Tensor::of<int64_t>(axes, {std::ssize(axes)}).cast(dtype));
  }
}

bool names_axes(const Node& node, const NamedRule& rule) {
  return rule.kind == Kind::axis || node.attributes.has("axes") ||
         (rule.argument > 0 && node.input(rule.argument) != kNoValue);
}

// How many entries for each axis an input of Pad, Resize or Tile has.
int64_t entries_per_axis(const Node& node, const NamedRule& rule, size_t input) {
  if (rule.kind == Kind::pad) return input == 1 ? 2 : 0;
  const bool is_roi = rule.kind == Kind::resize && input == 1 && node.version >= 11;
  return is_roi ? 2 : 1;
}

}  // namespace

std::optional<Shape> transpose_order(const Node* node) {
  if (node == nullptr || node->op != "Transpose") return std::nullopt;
  const std::span<const int64_t> perm = node->attributes.integers("perm");
  if (perm.empty() || perm.size() > kMaxRank) return std::nullopt;
  uint32_t seen = 0;
  for (const int64_t axis : perm) seen |= axis >= 0 && axis < perm.size() ? 1u << axis : 0;
  if (seen != (1u << perm.size()) - 1) return std::nullopt;
  return Shape(perm);
}

std::optional<NamedRule> find_axis_rule(const Node& node, Graph& graph) {
  const NamedRule* listed = general_rule(node);
  if (listed == nullptr || node.output(0) == kNoValue) return std::nullopt;
  NamedRule rule = *listed;
  const auto operands = std::span(node.inputs).first(rule.operands(node));
  // Old versions broadcast in their own ways, or flatten around their axis.
  const bool unfit = std::ranges::count(operands, kNoValue) > 0 ||
                     node.attributes.integer_or("broadcast", 0) != 0 ||
                     node.attributes.integer_or("block_size", 0) != 0 ||
                     (node.op == "PRelu" && node.version < 7) ||
                     (node.op.ends_with("max") && node.version < 13) ||
                     (node.version == 1 && (node.op == "Split" || rule.kind >= Kind::pad));
  if (unfit) return std::nullopt;
  if (node.op.ends_with("izeLinear") && constant_size(node, 1, graph) == 1) rule.kind = Kind::each;
  if (rule.kind == Kind::axis && !node.attributes.has("axis") && node.op != "Concat") {
    rule.kind = Kind::each;
  }
  if (node.op == "Gather") {
    const Tensor* indices = graph.peek(node.inputs[1]);
    if (indices == nullptr || indices->rank() > 1) return std::nullopt;
    rule.drops_axes = indices->rank() == 0;
    rule.growth = 0.5;
  }
  if (node.attributes.integer_or("keepdims", 1) == 0) rule.drops_axes = true;
  if (node.op == "Concat") rule.growth = static_cast<float>(node.inputs.size());
  if (node.op == "Split") rule.growth = 1 / static_cast<float>(node.outputs.size());
  return rule;
}

bool can_reorder(const Node& node, const NamedRule& rule, int rank, Graph& graph) {
  if (rule.is_elementwise()) return true;
  if (names_axes(node, rule)) {
    const std::optional<Shape> axes = given_axes(node, rule, graph);
    return axes && !axes->empty() && std::ranges::all_of(*axes, [rank](int64_t axis) {
             return axis >= -rank && axis < rank;
           });
  }
  if (rule.kind == Kind::axes) return false;
  for (const std::string_view name : {"pads", "scales"}) {
    const Attribute* list = node.attributes.find(name);
    if (list != nullptr && list->value.size() != (name == "pads" ? 2 : 1) * rank) return false;
  }
  // A list that varies might be empty, unless it is the only one.
  int64_t given = 0;
  bool varies = false;
  for (size_t input = 1; input < node.inputs.size(); ++input) {
    const int64_t entries = entries_per_axis(node, rule, input) * rank;
    const int64_t size = constant_size(node, input, graph);
    if (entries == 0 || size == 0) continue;
    if (size > 0 && (size != entries || graph.peek(node.inputs[input])->rank() != 1)) return false;
    varies = varies || size < 0;
    ++given;
  }
  return !varies || given == 1;
}

Shape named_axes(const Node& node, const NamedRule& rule, int rank, Graph& graph) {
  Shape axes = given_axes(node, rule, graph).value_or(Shape());
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return axes;
}

void reorder(Node& node, const NamedRule& rule, const Shape& places, Graph& graph,
             FunctionRef<ValueId(ValueId, const std::vector<int64_t>&)> gather) {
  if (rule.is_elementwise()) return;
  const int rank = static_cast<int>(places.size());
  if (names_axes(node, rule)) {
    return set_axes(node, rule, permuted(places, named_axes(node, rule, rank, graph)), graph);
  }
  const auto positions = [&](size_t entries) {
    const Shape order = inverse(places);
    std::vector<int64_t> list(entries);
    for (size_t i = 0; i < entries; ++i) list[i] = i / rank * rank + order[i % rank];
    return list;
  };
  for (Attribute& attribute : node.attributes) {
    if (attribute.name != "pads" && attribute.name != "scales") continue;
    const ValueId list =
        gather(graph.add_constant(attribute.value), positions(attribute.value.size()));
    attribute.value = *graph.constant(list);
  }
  for (size_t input = 1; input < node.inputs.size(); ++input) {
    const int64_t entries = entries_per_axis(node, rule, input) * rank;
    if (entries == 0 || constant_size(node, input, graph) == 0) continue;
    node.inputs[input] = gather(node.inputs[input], positions(entries));
  }
}

}  // namespace onnxrun
