#include "runtime/graph/order.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"

namespace onnxrun {

void sort_nodes(Graph& graph) {
  constexpr int kNoNode = -1;
  std::vector<int> producer(graph.values.size(), kNoNode);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId output : graph.nodes[index].outputs) {
      if (output != kNoValue) producer[output] = static_cast<int>(index);
    }
  }

  // Depth first, on a stack of our own, since a chain can be longer than the call stack allows.
  enum class Mark : uint8_t { unseen, open, placed };
  struct Visit {
    int node;
    size_t next_input = 0;
  };
  std::vector<Mark> marks(graph.nodes.size());
  std::vector<Visit> stack;
  std::vector<int> order;
  const auto open = [&](int node) {
    if (node == kNoNode || marks[node] == Mark::placed) return;
    if (marks[node] == Mark::open) {
      fail("the graph has a cycle through {}", describe(graph.nodes[node], graph));
    }
    marks[node] = Mark::open;
    stack.push_back({node});
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (open(static_cast<int>(root)); !stack.empty();) {
      Visit& visit = stack.back();
      const Node& node = graph.nodes[visit.node];
      if (visit.next_input < node.inputs.size()) {
        const ValueId input = node.inputs[visit.next_input++];
        if (input != kNoValue) open(producer[input]);
      } else {
        marks[visit.node] = Mark::placed;
        order.push_back(visit.node);
        stack.pop_back();
      }
    }
  }

  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const int index : order) sorted.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(sorted);
}

void remove_dead_code(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  const auto is_needed = [&](ValueId value) { return value != kNoValue && needed[value]; };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) node->op.clear();
    if (node->op.empty()) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) needed[input] = true;
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
  for (size_t value = 0; value < graph.values.size(); ++value) {
    if (!needed[value]) graph.values[value].constant.reset();
  }
}

}  // namespace onnxrun
