// Turns the regions that are better off in another order of axes.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <vector>

#include "ops/common/arguments.hpp"
#include "ops/fusions/movement/axis_rules.hpp"
#include "ops/fusions/movement/passes.hpp"
#include "ops/fusions/movement/regions.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

// An operator that drops axes ends a region, and what it passes on may start one in the next round.
constexpr int kRounds = 3;

// Builds the graph's nodes anew, with the chosen regions turned.
class Turner {
 public:
  Turner(Graph& graph, const Registry& registry, Regions& regions)
      : graph_(graph), registry_(registry), regions_(regions) {}

  void run() {
    std::vector<const Shape*> orders(graph_.nodes.size());
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      orders[index] = regions_.order_of(index);
    }
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      Node& node = graph_.nodes[index];
      const std::optional<NamedRule>& rule = regions_.rule(index);
      if (rule && orders[index] != nullptr) {
        turn(std::move(node), *rule, *orders[index]);
      } else {
        nodes_.push_back(std::move(node));
      }
    }
    graph_.nodes = std::move(nodes_);
  }

 private:
  ValueId add_like(ValueId value) { return graph_.add_value({}, graph_.values[value].dtype); }
  ValueId add_list(std::span<const int64_t> list) {
    return graph_.add_constant(Tensor::of(list, {std::ssize(list)}));
  }

  ValueId add(std::string_view op, std::vector<ValueId> inputs, ValueId output,
              Attributes attributes = {}) {
    registry_.bind(nodes_.emplace_back(Node{.op = std::string(op),
                                            .opset = kNewestOpset,
                                            .inputs = std::move(inputs),
                                            .outputs = {output},
                                            .attributes = std::move(attributes)}));
    return output;
  }

  ValueId transpose(ValueId input, const Shape& order, ValueId output) {
    return add("Transpose", {input}, output, {{"perm", order}});
  }

  ValueId gather(ValueId list, const std::vector<int64_t>& positions) {
    const Tensor* given = graph_.constant(list);
    if (given == nullptr) return add("Gather", {list, add_list(positions)}, add_like(list));
    Tensor result(given->dtype(), given->shape());
    const size_t width = size_of(result.dtype());
    for (size_t i = 0; i < positions.size(); ++i) {
      copy_elements(result.dtype(), given->bytes() + positions[i] * width,
                    result.bytes() + i * width, 1);
    }
    return graph_.add_constant(std::move(result));
  }

  ValueId turn_constant(const Tensor& given, const Shape& back) {
    Shape shape = Shape::filled(back.size() - given.rank(), 1);
    shape.append(given.shape());
    Tensor result(given.dtype(), permuted(shape, back));
    StridedCopy::transpose(given.dtype(), shape, back)(given.bytes(), result.bytes());
    return graph_.add_constant(std::move(result));
  }

  ValueId turn_operand(ValueId value, const Shape& order) {
    const auto [entry, is_new] = turned_.try_emplace({value, {order.begin(), order.end()}}, value);
    if (!is_new || regions_.rank(value) == 0) return entry->second;
    if (const Tensor* given = graph_.constant(value)) {
      return entry->second = given->size() == 1 ? value : turn_constant(*given, inverse(order));
    }
    if (regions_.rank(value) != order.size()) {
      value = add("Expand", {value, add_list(Shape::filled(order.size(), 1))}, add_like(value));
    }
    return entry->second = transpose(value, inverse(order), add_like(value));
  }

  // The order that is left once some axes are gone.
  static Shape without(const Shape& order, const Shape& dropped) {
    const uint32_t gone = axis_mask(permuted(order, dropped));
    Shape rest;
    for (const int64_t place : order) {
      if ((gone >> place & 1) == 0)
        rest.push_back(place - std::popcount(gone & ((1u << place) - 1)));
    }
    return rest;
  }

  void turn(Node node, const NamedRule& rule, const Shape& order) {
    const int rank = static_cast<int>(order.size());
    const Shape after =
        rule.drops_axes ? without(order, named_axes(node, rule, rank, graph_)) : order;
    for (ValueId& operand : std::span(node.inputs).first(rule.operands(node))) {
      operand = turn_operand(operand, order);
    }
    reorder(node, rule, order, graph_,
            [&](ValueId list, const auto& positions) { return gather(list, positions); });
    const std::vector<ValueId> results(node.outputs.begin(),
                                       node.outputs.begin() + rule.results(node));
    const size_t position = nodes_.size();
    nodes_.push_back(std::move(node));
    if (std::ranges::is_sorted(after)) return;
    for (size_t output = 0; output < results.size(); ++output) {
      const ValueId old = results[output];
      if (old == kNoValue) continue;
      const ValueId turned = nodes_[position].outputs[output] = add_like(old);
      turned_[{old, {after.begin(), after.end()}}] = turned;
      if (rule.drops_axes || regions_.leaves_region(old)) transpose(turned, after, old);
    }
  }

  Graph& graph_;
  const Registry& registry_;
  Regions& regions_;
  std::vector<Node> nodes_;
  std::map<std::pair<ValueId, std::vector<int64_t>>, ValueId> turned_;
};

}  // namespace

void cancel_transposes(Graph& graph, const Registry& registry) {
  merge_transposes(graph, registry);
  for (int round = 0; round < kRounds; ++round) {
    if (std::ranges::find(graph.nodes, "Transpose", &Node::op) == graph.nodes.end()) return;
    Regions regions(graph);
    if (!regions.choose()) return;
    Turner(graph, registry, regions).run();
    merge_transposes(graph, registry);
  }
}

}  // namespace onnxrun
