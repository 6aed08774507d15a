#include "ops/fusions/movement/axis_rules.hpp"

#include <algorithm>

#include "ops/common/arguments.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

using Kind = AxisRule::Kind;

// The number of entries in an input that is a constant: 0 if it is left out, -1 if it varies.
int64_t constant_size(const Node& node, size_t input, const Graph& graph) {
  if (node.input(input) == kNoValue) return 0;
  const Tensor* tensor = graph.peek(node.inputs[input]);
  return tensor != nullptr ? static_cast<int64_t>(tensor->size()) : -1;
}

// The axes as a node gives them; nothing if they vary or are too many.
std::optional<Shape> given_axes(const Node& node, const AxisRule& rule, Graph& graph) {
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

void set_axes(Node& node, const AxisRule& rule, const Shape& axes, Builder& builder) {
  if (rule.kind == Kind::axis) {
    node.attributes.set({"axis", axes[0]});
  } else if (node.attributes.has("axes")) {
    node.attributes.set({"axes", axes});
  } else {
    // Slice wants its axes in the type of its other lists.
    ValueId& list = node.inputs[rule.argument];
    list =
        builder.constant(Tensor::of<int64_t>(axes, {std::ssize(axes)}).cast(builder.dtype(list)));
  }
}

bool names_axes(const Node& node, const AxisRule& rule) {
  return rule.kind == Kind::axis || node.attributes.has("axes") ||
         (rule.argument > 0 && node.input(rule.argument) != kNoValue);
}

// In early versions the first list is an attribute, and then the only one that is a list.
bool is_list(const Attribute& attribute) {
  return attribute.kind == Attribute::Kind::integers || attribute.kind == Attribute::Kind::reals;
}

// Where the entries of a list come from, which holds one or more runs of an entry for each axis.
std::vector<int64_t> sources_of(size_t entries, const Shape& places) {
  const Shape order = inverse(places);
  std::vector<int64_t> sources(entries);
  for (size_t i = 0; i < entries; ++i)
    sources[i] = i / order.size() * order.size() + order[i % order.size()];
  return sources;
}

Tensor reordered(const Tensor& list, const Shape& places) {
  Tensor result(list.dtype(), list.shape());
  const size_t width = size_of(list.dtype());
  std::byte* next = result.bytes();
  for (const int64_t source : sources_of(list.size(), places)) {
    next = std::copy_n(list.bytes() + source * width, width, next);
  }
  return result;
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

std::optional<AxisRule> find_axis_rule(const Node& node, const Graph& graph) {
  const auto axes = node.row->rules().axes;
  if (axes == nullptr || node.output(0) == kNoValue) return std::nullopt;
  const AxisRule rule = axes(node, graph);
  if (rule.kind == Kind::fixed || std::ranges::count(operands_of(node, rule), kNoValue) > 0)
    return std::nullopt;
  return rule;
}

bool can_reorder(const Node& node, const AxisRule& rule, int rank, Graph& graph) {
  if (rule.kind == Kind::elementwise) return true;
  if (names_axes(node, rule)) {
    const std::optional<Shape> axes = given_axes(node, rule, graph);
    return axes && !axes->empty() && std::ranges::all_of(*axes, [rank](int64_t axis) {
             return axis >= -rank && axis < rank;
           });
  }
  if (rule.kind == Kind::axes) return false;
  for (const Attribute& attribute : node.attributes) {
    if (is_list(attribute) && attribute.value.size() != rule.entries[0] * rank) return false;
  }
  // A list that varies might be empty, unless it is the only one.
  int64_t given = 0;
  bool varies = false;
  for (size_t input = 1; input <= std::size(rule.entries); ++input) {
    const int64_t entries = rule.entries[input - 1] * rank;
    const int64_t size = constant_size(node, input, graph);
    if (entries == 0 || size == 0) continue;
    if (size > 0 && (size != entries || graph.peek(node.inputs[input])->rank() != 1)) return false;
    varies = varies || size < 0;
    ++given;
  }
  return !varies || given == 1;
}

Shape named_axes(const Node& node, const AxisRule& rule, int rank, Graph& graph) {
  Shape axes = given_axes(node, rule, graph).value_or(Shape());
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return axes;
}

void reorder(Node& node, const AxisRule& rule, const Shape& places, Builder& builder) {
  if (rule.kind == Kind::elementwise) return;
  Graph& graph = builder.graph();
  const int rank = static_cast<int>(places.size());
  if (names_axes(node, rule)) {
    return set_axes(node, rule, permuted(places, named_axes(node, rule, rank, graph)), builder);
  }
  for (Attribute& attribute : node.attributes) {
    if (is_list(attribute)) attribute.value = reordered(attribute.value, places);
  }
  for (size_t input = 1; input <= std::size(rule.entries); ++input) {
    const int64_t entries = rule.entries[input - 1] * rank;
    if (entries == 0 || constant_size(node, input, graph) == 0) continue;
    ValueId& list = node.inputs[input];
    const Tensor* constant = graph.constant(list);
    list = constant != nullptr
               ? builder.constant(reordered(*constant, places))
               : builder.add("Gather", {list, builder.integers(sources_of(entries, places))});
  }
}

}  // namespace onnxrun
