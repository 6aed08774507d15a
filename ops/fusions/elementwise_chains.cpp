#include "ops/fusions/elementwise_chains.hpp"

#include <algorithm>
#include <utility>

#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "runtime/graph/builder.hpp"
#include "runtime/passes/body_builder.hpp"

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

// The nodes move rather than being copied, as Editor::fuse would, since a graph may hold nothing
// else.
void merge(Builder& builder, const Group& group, BodyBuilder& body) {
  Graph& graph = builder.graph();
  Node& last = graph.nodes[group.members.front()];
  Node chain = builder.bind(kFusedChain, {}, last.outputs, {});
  chain.name = last.name;
  for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
    for (const ValueId input : graph.nodes[*member].inputs) {
      if (input == kNoValue || body.has(input) || graph.peek(input) != nullptr) continue;
      chain.inputs.push_back(input);
      body.add_input(input);
    }
    body.add_node(std::exchange(graph.nodes[*member], {}));
  }
  chain.attributes.set({"body", body.finish(chain.outputs)});
  last = std::move(chain);
}

}  // namespace

void fuse_elementwise_chains(Graph& graph, const Registry& registry) {
  Builder builder(graph, registry);
  BodyBuilder body(graph);
  for (const Group& group : find_groups(graph)) {
    if (group.members.size() > 1) merge(builder, group, body);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

}  // namespace onnxrun
