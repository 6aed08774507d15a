#pragma once

#include <span>
#include <vector>

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// Makes the bodies of fused nodes out of a graph's nodes, one body after another.
class BodyBuilder {
 public:
  explicit BodyBuilder(const Graph& outer) : outer_(outer) {}

  /// Whether a value of the outer graph is in the body so far.
  bool has(ValueId value) const { return value < inner_.size() && inner_[value] != kNoValue; }
  /// A constant stays one inside; like a repeated input, it gets a stand-in that nothing reads.
  void add_input(ValueId value);
  void add_node(Node node);
  /// Returns the body, whose nodes are in the order in which they were added, and starts the next.
  Graph finish(std::span<const ValueId> outputs);

 private:
  ValueId inner(ValueId value);

  const Graph& outer_;
  Graph body_;
  /// By outer value. Only the entries in `taken_` are set.
  std::vector<ValueId> inner_;
  std::vector<ValueId> taken_;
};

}  // namespace onnxrun
