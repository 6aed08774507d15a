#pragma once

#include <string_view>
#include <vector>

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// Where a lowering adds its nodes: a graph being optimised, or an operator's Composite.
class NodeSink {
 public:
  virtual std::vector<ValueId> add_many(size_t outputs, std::string_view op,
                                        std::vector<ValueId> inputs, Attributes attributes) = 0;
  virtual ValueId constant(Tensor tensor) = 0;

  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    return add_many(1, op, std::move(inputs), std::move(attributes))[0];
  }

 protected:
  ~NodeSink() = default;
};

/// False also for a program's own operator of the same name.
bool has_lowering(const Node& node);

/// Spells such a com.microsoft operator in standard ones, on `inputs` of the element type `dtype`,
/// and returns its outputs.
std::vector<ValueId> lower_contrib(NodeSink& sink, const Node& node, std::vector<ValueId> inputs,
                                   DType dtype);

}  // namespace onnxrun
