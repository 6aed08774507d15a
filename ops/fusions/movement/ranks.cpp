// Passes know no shapes, but most ranks follow from the operators and their constants.

#include <algorithm>

#include "ops/fusions/movement/axis_rules.hpp"

namespace onnxrun {
namespace {

using Kind = NamedRule::Kind;

// Whether an operator is one of those on images, which need their layout but keep their rank.
bool keeps_rank(std::string_view op) {
  return op == "BatchNormalization" || op == "InstanceNormalization" || op.ends_with("LRN") ||
         op.ends_with("Conv") || (op.ends_with("Pool") && op != "MaxRoiPool") ||
         op == "onnxrun:Shuffle";
}

// What is known of each value: its rank and, if it is a list such as a shape, its length.
class Ranks {
 public:
  explicit Ranks(const Graph& graph) : ranks(graph.values.size(), kUnknownRank), lengths_(ranks) {
    for (size_t value = 0; value < ranks.size(); ++value) {
      const Tensor* constant = graph.values[value].constant.get();
      if (constant == nullptr) continue;
      ranks[value] = static_cast<int>(constant->rank());
      if (constant->rank() == 1) lengths_[value] = sum({constant->shape()[0]});
    }
  }

  void infer_forward(const Node& node, const NamedRule* rule) {
    const int rank = result_rank(node, rule);
    if (rank == kUnknownRank) return;
    for (size_t output = 0; output < (rule != nullptr ? rule->results(node) : 1); ++output) {
      if (node.output(output) != kNoValue) ranks[node.outputs[output]] = rank;
    }
    if (rank == 1 && node.output(0) != kNoValue) lengths_[node.outputs[0]] = result_length(node);
  }

  std::vector<int> ranks;

 private:
  // Unknown if a term is, or if the total is no possible rank.
  static int sum(std::initializer_list<int64_t> terms, int64_t offset = 0) {
    for (const int64_t term : terms) {
      if (term == kUnknownRank) return kUnknownRank;
      offset += term;
    }
    return offset >= 0 && offset <= kMaxRank ? static_cast<int>(offset) : kUnknownRank;
  }
  static int higher(int a, int b) {
    return std::min(a, b) == kUnknownRank ? kUnknownRank : std::max(a, b);
  }
  static int of(const std::vector<int>& facts, const Node& node, size_t input) {
    return node.input(input) == kNoValue ? kUnknownRank : facts[node.inputs[input]];
  }

  int axis_count(const Node& node) const {
    if (node.attributes.has("axis")) return 1;
    const int count = node.input(1) != kNoValue
                          ? of(lengths_, node, 1)
                          : sum({std::ssize(node.attributes.integers("axes"))});
    return count > 0 ? count : kUnknownRank;
  }

  int result_rank(const Node& node, const NamedRule* rule) const {
    const std::string_view op = node.op;
    const int first = of(ranks, node, 0);
    if (const auto order = transpose_order(&node)) return static_cast<int>(order->size());
    if (op == "Shape" || op == "Range") return 1;
    if (op == "Flatten" || op == "Gemm") return 2;
    if (op == "Reshape") return of(lengths_, node, 1);
    if (op == "ConstantOfShape") return of(lengths_, node, 0);
    if (op == "Expand") return higher(first, of(lengths_, node, 1));
    if (op == "Unsqueeze") return sum({first, axis_count(node)});
    if (op == "Gather") return sum({first, of(ranks, node, 1)}, -1);
    if (keeps_rank(op)) return first;
    if (rule == nullptr) return kUnknownRank;
    if (rule->drops_axes) {
      return axis_count(node) == kUnknownRank ? kUnknownRank : sum({first}, -axis_count(node));
    }
    int rank = first;
    for (size_t input = 1; input < rule->operands(node); ++input) {
      const int other = of(ranks, node, input);
      rank = rule->kind == Kind::broadcast ? higher(rank, other) : std::max(rank, other);
    }
    return rank;
  }

  int result_length(const Node& node) const {
    if (node.op == "Shape") {
      const bool whole = node.attributes.integer_or("start", 0) == 0 && !node.attributes.has("end");
      return whole ? of(ranks, node, 0) : kUnknownRank;
    }
    if (node.op == "Unsqueeze") return 1;
    if (node.op == "Gather") return of(lengths_, node, 1);
    if (node.op != "Cast" && node.op != "Concat") return kUnknownRank;
    int length = 0;
    for (size_t input = 0; input < node.inputs.size(); ++input)
      length = sum({length, of(lengths_, node, input)});
    return length;
  }

  std::vector<int> lengths_;
};

// Gives a node's operands the rank of its result, where they can have no other.
void infer_backward(const Node& node, const NamedRule& rule, std::vector<int>& ranks) {
  const int rank = ranks[node.outputs[0]];
  if (rank == kUnknownRank || rule.drops_axes) return;
  const auto operands = std::span(node.inputs).first(rule.operands(node));
  const auto may_reach = [&](ValueId value) {
    return ranks[value] == kUnknownRank || ranks[value] >= rank;
  };
  if (rule.kind == Kind::broadcast && std::ranges::count_if(operands, may_reach) > 1) return;
  for (const ValueId operand : operands) {
    if (ranks[operand] == kUnknownRank) ranks[operand] = rank;
  }
}

}  // namespace

std::vector<int> infer_ranks(Graph& graph, const std::vector<std::optional<NamedRule>>& rules) {
  Ranks facts(graph);
  const auto forward = [&] {
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const std::optional<NamedRule>& rule = rules[index];
      facts.infer_forward(graph.nodes[index], rule ? &*rule : nullptr);
    }
  };
  forward();
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (const auto& rule = rules[index]) infer_backward(node, *rule, facts.ranks);
    const auto order = transpose_order(&node);
    if (order && facts.ranks[node.inputs[0]] == kUnknownRank) {
      facts.ranks[node.inputs[0]] = static_cast<int>(order->size());
    }
  }
  forward();
  return std::move(facts.ranks);
}

}  // namespace onnxrun
