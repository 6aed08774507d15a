#include "ops/fusions/elementwise_chains.hpp"

#include <algorithm>
#include <utility>

#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"

namespace onnxrun {
namespace {

constexpr size_t kMaxChainNodes = 64;
constexpr int kUnread = -1;
constexpr int kReadOutside = -2;

struct Group {
  /// Last node first.
  std::vector<size_t> members;
  /// A bound on how many values it reads from outside.
  size_t reads = 1;
};

// A node joins the group of its readers if they are all in one, so only a group's last node has a
// result that leaves it.
std::vector<Group> find_groups(const Graph& graph) {
  std::vector<Group> groups;
  std::vector<int> read_by(graph.values.size(), kUnread);
  for (const ValueId output : graph.outputs) read_by[output] = kReadOutside;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    int group = kReadOutside;
    if (as_elementwise(node) != nullptr && node.inputs.size() <= kMaxChainInputs) {
      const size_t reads = std::ranges::count_if(
          node.inputs, [&](ValueId input) { return input != kNoValue && !graph.peek(input); });
      group = read_by[node.outputs[0]];
      if (group < 0 || groups[group].members.size() == kMaxChainNodes ||
          groups[group].reads + reads - 1 > kMaxChainInputs) {
        group = static_cast<int>(groups.size());
        groups.emplace_back();
      }
      groups[group].members.push_back(index);
      groups[group].reads += reads - 1;
    }
    for (const ValueId input : node.inputs) {
      if (input == kNoValue) continue;
      read_by[input] = read_by[input] == kUnread || read_by[input] == group ? group : kReadOutside;
    }
  }
  return groups;
}

// `inner` maps the graph's values to the body's, and is all kNoValue before and after.
Node merge(Graph& graph, const Group& group, std::vector<ValueId>& inner) {
  const Node& last = graph.nodes[group.members.front()];
  Node chain{.name = last.name,
             .op = "onnxrun:Elementwise",
             .opset = kNewestOpset,
             .outputs = last.outputs};
  Graph body;
  std::vector<ValueId> mapped;
  const auto adopt = [&](ValueId value) {
    mapped.push_back(value);
    body.values.push_back(graph.values[value]);
    return inner[value] = static_cast<ValueId>(body.values.size() - 1);
  };
  body.nodes.reserve(group.members.size());
  for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
    Node& node = body.nodes.emplace_back(std::exchange(graph.nodes[*member], {}));
    for (ValueId& input : node.inputs) {
      if (input == kNoValue) continue;
      if (inner[input] == kNoValue && graph.peek(input) == nullptr) {
        chain.inputs.push_back(input);
        body.inputs.push_back(adopt(input));
      }
      input = inner[input] != kNoValue ? inner[input] : adopt(input);
    }
    node.outputs[0] = adopt(node.outputs[0]);
  }
  body.outputs = body.nodes.back().outputs;
  for (const ValueId value : mapped) inner[value] = kNoValue;
  chain.attributes.set({"body", std::move(body)});
  return chain;
}

}  // namespace

void fuse_elementwise_chains(Graph& graph, const Registry& registry) {
  std::vector<ValueId> inner(graph.values.size(), kNoValue);
  for (const Group& group : find_groups(graph)) {
    if (group.members.size() == 1) continue;
    Node chain = merge(graph, group, inner);
    registry.bind(chain);
    graph.nodes[group.members.front()] = std::move(chain);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

}  // namespace onnxrun
