#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/function_ref.hpp"
#include "runtime/graph/builder.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/graph/registry.hpp"
#include "runtime/passes/body_builder.hpp"

namespace onnxrun {

/// Rewrites a graph in one sweep, knowing each value's producer and readers. Every edit costs time
/// in proportion to what it touches. Nodes keep their addresses until the sweep ends, when unused
/// nodes are dropped and the rest put in order.
class Editor final : public Builder {
 public:
  /// Calls `visit` on each node of the graph that is still there, first to last. Nodes added on
  /// the way are not visited.
  static void sweep(Graph& graph, const Registry& registry,
                    FunctionRef<void(Editor&, Node&)> visit);

  /// The node that makes a value, or null. With `op`, null also if it is another operator.
  Node* producer(ValueId value, std::string_view op = {}) const;
  /// The nodes that read a value, once for each time that they do.
  std::span<Node* const> readers(ValueId value) const;
  bool is_output(ValueId value) const { return !uses_[value].outputs.empty(); }
  /// The node that alone reads a value which is no graph output, or null. `op` as for producer().
  Node* only_reader(ValueId value, std::string_view op = {}) const;

  /// A node without a name gets that of the one being visited.
  Node& insert(Node made) override;
  /// Like replace(), for a node that can check its assumptions only in `prepare`. The nodes that
  /// lead from `inputs` and constants to `outputs` are copied into its "body" attribute, which
  /// run_unfused() runs when the assumptions fail. Returns null and changes nothing if those nodes
  /// read any other value. Those whose results are also needed elsewhere stay where they are, too.
  Node* fuse(std::vector<ValueId> outputs, std::string_view op, std::vector<ValueId> inputs,
             Attributes attributes = {});

  void set_input(Node& node, size_t index, ValueId value);
  /// Has everything that reads `from`, the graph's outputs too, read `to` instead, which
  /// also inherits its name and what is known of it.
  void redirect(ValueId from, ValueId to);
  /// Turns a node's output into a constant.
  void make_constant(ValueId value, Tensor tensor);

 private:
  struct Uses {
    Node* producer = nullptr;
    /// Removed nodes linger here until the list is asked for, since finding one takes a search.
    mutable std::vector<Node*> readers;
    uint32_t read_count = 0;
    /// The highest position among a node's inputs that it has had, to spare a wide node a search.
    uint32_t farthest = 0;
    /// Its positions among the graph's outputs.
    std::vector<size_t> outputs;
  };

  Editor(Graph& graph, const Registry& registry);
  ~Editor() override;
  void on_new_value() override { uses_.resize(graph().values.size()); }
  void link(Node& node);
  void add_read(Node& node, size_t input);
  void drop_read(ValueId value);
  Node* disown(ValueId value);
  bool is_used(ValueId value) const;
  void remove_if_unused(Node* node);
  void release_unread_constants();
  void finish();

  Graph& graph_;
  const Node* visited_ = nullptr;
  std::vector<Uses> uses_;
  BodyBuilder body_{graph_};
  std::vector<std::unique_ptr<Node>> added_;
  /// For each original node, how many had been added when its visit ended.
  std::vector<size_t> added_until_;
  std::vector<ValueId> unread_constants_;
  bool reordered_ = false;
};

/// Rewrites one graph; the caller applies it to bodies too.
using Pass = void (*)(Graph& graph, const Registry& registry);

}  // namespace onnxrun
