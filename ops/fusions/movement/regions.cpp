#include "ops/fusions/movement/regions.hpp"

#include <algorithm>

#include "ops/common/arguments.hpp"
#include "ops/fusions/operands.hpp"

namespace onnxrun {
namespace {

// Rounding must not make a draw look like a gain.
constexpr float kMargin = 1e-3f;
constexpr float kSmall = 1.0f / 16;
// The share of its size that a Transpose is charged if it may turn out to move nothing.
constexpr float kMayVanish = 0.75;

// What follows from shapes alone is also transposed only once.
bool is_made_once(const Node* node) { return node != nullptr && node->op == "ConstantOfShape"; }

}  // namespace

Regions::Regions(Graph& graph) : graph_(graph), values_(graph.values.size()) {
  for (const Node& node : graph.nodes) rules_.push_back(find_axis_rule(node, graph));
  for (const ValueId output : graph.outputs) values_[output].is_output = true;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) connect(index);
}

bool Regions::choose() {
  for (int index = 0; index < std::ssize(graph_.nodes); ++index) weigh_node(index);
  for (ValueId value = 0; value < std::ssize(values_); ++value) {
    if (values_[value].parent != kNoValue) weigh_value(value, regions_[root(value)]);
  }
  bool any = false;
  for (auto& [value, region] : regions_) {
    const auto best = std::ranges::max_element(region.savings, {},
                                               [](const auto& entry) { return entry.second; });
    if (best == region.savings.end() || best->second <= region.cost + kMargin) continue;
    region.order = Shape(best->first);
    any = true;
  }
  return any;
}

const Shape* Regions::order_of(int node) {
  if (!rules_[node]) return nullptr;
  const std::optional<Shape>& order = regions_[root(anchor(node))].order;
  return order ? &*order : nullptr;
}

bool Regions::leaves_region(ValueId value) const {
  return values_[value].is_output ||
         std::ranges::any_of(values_[value].uses, [](const Use& use) { return !use.follows; });
}

ValueId Regions::anchor(int node) const {
  return rules_[node]->drops_axes ? graph_.nodes[node].inputs[0] : graph_.nodes[node].outputs[0];
}

ValueId Regions::root(ValueId value) {
  if (values_[value].parent == kNoValue) values_[value].parent = value;
  while (values_[value].parent != value) {
    value = values_[value].parent = values_[values_[value].parent].parent;
  }
  return value;
}

void Regions::join(ValueId value, ValueId other) {
  const ValueId top = root(value);
  values_[top].parent = root(other);
}

void Regions::connect(int index) {
  const Node& node = graph_.nodes[index];
  std::optional<AxisRule>& rule = rules_[index];
  const int own_rank = rule ? rank(anchor(index)) : -1;
  const auto is_higher = [&](ValueId value) { return rank(value) > own_rank; };
  if (rule && (own_rank < 2 || graph_.peek(anchor(index)) != nullptr ||
               !can_reorder(node, *rule, own_rank, graph_) ||
               std::ranges::any_of(operands_of(node, *rule), is_higher))) {
    rule.reset();
  }

  float size = 0;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const ValueId value = node.inputs[input];
    if (value == kNoValue || graph_.peek(value) != nullptr) continue;
    const bool follows = rule && input < operands_of(node, *rule).size() && rank(value) == own_rank;
    values_[value].uses.push_back({&node, follows});
    if (!follows) continue;
    join(value, anchor(index));
    size = std::max(size, values_[value].size);
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    if (node.outputs[output] == kNoValue) continue;
    ValueInfo& result = values_[node.outputs[output]];
    result.producer = &node;
    if (!rule || output >= results_of(node, *rule).size()) continue;
    result.size = std::clamp((size > 0 ? size : 1) * rule->growth, kSmall, 1 / kSmall);
    result.inside = !rule->drops_axes;
    if (result.inside) join(node.outputs[output], anchor(index));
  }
}

// Whether a Transpose just beyond some reshaping, before or after, would absorb another.
bool Regions::comes_from_transpose(ValueId value) const {
  for (int steps = 0; steps < 4 && values_[value].producer != nullptr; ++steps) {
    const Node& node = *values_[value].producer;
    if (role_of(node) != Role::reshapes) return node.op == "Transpose";
    value = node.inputs[0];
  }
  return false;
}

bool Regions::leads_to_transpose(const Node* node) const {
  for (int steps = 0; steps < 4 && role_of(*node) == Role::reshapes; ++steps) {
    const ValueInfo& next = values_[node->outputs[0]];
    if (next.uses.size() != 1) return false;
    node = next.uses[0].node;
  }
  return node->op == "Transpose" || node->op == "DepthToSpace";
}

void Regions::weigh_node(int index) {
  const std::optional<AxisRule>& rule = rules_[index];
  if (!rule) return;
  const Node& node = graph_.nodes[index];
  Region& region = regions_[root(anchor(index))];
  region.is_elementwise =
      region.is_elementwise && (rule->kind == AxisRule::Kind::elementwise || rule->all_inputs);
  if (rule->drops_axes) region.cost += values_[node.outputs[0]].size * kMayVanish;
  for (const ValueId value : operands_of(node, *rule)) {
    if (graph_.peek(value) != nullptr || rank(value) == rank(anchor(index))) continue;
    // An operand of a lower rank is small, but one of unknown rank may be anything.
    region.cost += rank(value) < 0 ? kMayVanish : kSmall;
  }
}

void Regions::weigh_value(ValueId value, Region& region) {
  const ValueInfo& info = values_[value];
  bool needed_as_is = info.is_output;
  bool absorbed = false;
  for (const Use& use : info.uses) {
    const Node& reader = *use.node;
    if (use.follows || reader.op == "Shape") continue;
    if (const auto order = transpose_order(&reader); order && order->size() == rank(value)) {
      region.save(inverse(*order), info.size);
    } else {
      (leads_to_transpose(&reader) && !absorbed ? absorbed : needed_as_is) = true;
    }
  }
  if (info.inside) {
    if (needed_as_is) region.cost += info.size;
  } else if (const auto order = transpose_order(values_[value].producer)) {
    // On a draw a Transpose moves down past elementwise nodes and Concat, which can then join their
    // producer.
    region.save(*order, info.size * (region.is_elementwise ? 1.01f : 1));
    if (needed_as_is || absorbed) region.cost += info.size;
  } else if (!comes_from_transpose(value) && !is_made_once(info.producer)) {
    region.cost += info.size;
  }
}

}  // namespace onnxrun
