// Permutes the axes of the regions that are better off in another order.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ops/common/arguments.hpp"
#include "ops/fusions/movement/axis_rules.hpp"
#include "ops/fusions/movement/passes.hpp"
#include "ops/fusions/movement/regions.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

// An operator that drops axes ends a region, and what it passes on may start one in the next round.
constexpr int kRounds = 3;

// The order that is left once some axes are gone.
Shape without(const Shape& order, const Shape& dropped) {
  const uint32_t gone = axis_mask(permuted(order, dropped));
  Shape rest;
  for (const int64_t place : order) {
    if ((gone >> place & 1) == 0) rest.push_back(place - std::popcount(gone & ((1u << place) - 1)));
  }
  return rest;
}

// Builds the graph's nodes anew, with the chosen regions permuted.
class Permuter : Builder {
 public:
  Permuter(Graph& graph, const Registry& registry, Regions& regions)
      : Builder(graph, registry), regions_(regions) {}

  void run() {
    std::vector<const Shape*> orders(graph().nodes.size());
    for (int index = 0; index < std::ssize(orders); ++index)
      orders[index] = regions_.order_of(index);
    std::vector<Node> nodes = std::exchange(graph().nodes, {});
    for (int index = 0; index < std::ssize(nodes); ++index) {
      const std::optional<AxisRule>& rule = regions_.rule(index);
      if (rule && orders[index] != nullptr) {
        permute(std::move(nodes[index]), *rule, *orders[index]);
      } else {
        graph().nodes.push_back(std::move(nodes[index]));
      }
    }
  }

 private:
  ValueId permuted_constant(const Tensor& given, const Shape& back) {
    Shape shape = Shape::filled(back.size() - given.rank(), 1);
    shape.append(given.shape());
    Tensor result(given.dtype(), permuted(shape, back));
    StridedCopy::transpose(given.dtype(), shape, back)(given.bytes(), result.bytes());
    return constant(std::move(result));
  }

  ValueId permuted_operand(ValueId value, const Shape& order) {
    const auto [entry, is_new] =
        permuted_.try_emplace({value, {order.begin(), order.end()}}, value);
    if (!is_new || regions_.rank(value) == 0) return entry->second;
    if (const Tensor* given = graph().constant(value)) {
      return entry->second = given->size() == 1 ? value : permuted_constant(*given, inverse(order));
    }
    if (regions_.rank(value) != order.size()) {
      value = add("Expand", {value, integers(Shape::filled(order.size(), 1))});
    }
    return entry->second = transpose(value, inverse(order));
  }

  void permute(Node node, const AxisRule& rule, const Shape& order) {
    const int rank = static_cast<int>(order.size());
    const Shape after =
        rule.drops_axes ? without(order, named_axes(node, rule, rank, graph())) : order;
    for (size_t input = 0; input < operands_of(node, rule).size(); ++input) {
      node.inputs[input] = permuted_operand(node.inputs[input], order);
    }
    reorder(node, rule, order, *this);
    const size_t results = std::ranges::is_sorted(after) ? 0 : results_of(node, rule).size();
    const size_t position = graph().nodes.size();
    graph().nodes.push_back(std::move(node));
    for (size_t output = 0; output < results; ++output) {
      const ValueId old = graph().nodes[position].outputs[output];
      if (old == kNoValue) continue;
      const ValueId result = graph().nodes[position].outputs[output] = add_value(dtype(old));
      if (shape(old) != nullptr) graph().set_shape(result, permuted(*shape(old), inverse(after)));
      permuted_[{old, {after.begin(), after.end()}}] = result;
      if (rule.drops_axes || regions_.leaves_region(old)) {
        replace({old}, "Transpose", {result}, {{"perm", after}});
      }
    }
  }

  Regions& regions_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> permuted_;
};

}  // namespace

void cancel_transposes(Graph& graph, const Registry& registry) {
  merge_transposes(graph, registry);
  for (int round = 0; round < kRounds; ++round) {
    if (std::ranges::find(graph.nodes, "Transpose", &Node::op) == graph.nodes.end()) return;
    Regions regions(graph);
    if (!regions.choose()) return;
    Permuter(graph, registry, regions).run();
    merge_transposes(graph, registry);
  }
}

}  // namespace onnxrun
