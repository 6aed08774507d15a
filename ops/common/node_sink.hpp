#pragma once

#include "ops/common/composite.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/passes/editor.hpp"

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

class CompositeSink final : public NodeSink {
 public:
  explicit CompositeSink(Prepare& op) : graph(op) {}
  std::vector<ValueId> add_many(size_t outputs, std::string_view op, std::vector<ValueId> inputs,
                                Attributes attributes) override {
    return graph.add_many(outputs, op, std::move(inputs), std::move(attributes));
  }
  ValueId constant(Tensor tensor) override { return graph.constant(std::move(tensor)); }

  Composite graph;
};

class EditorSink final : public NodeSink {
 public:
  EditorSink(Editor& editor, const Node& lowered) : editor_(editor), lowered_(lowered) {}

  std::vector<ValueId> add_many(size_t count, std::string_view op, std::vector<ValueId> inputs,
                                Attributes attributes) override {
    std::vector<ValueId> outputs(count);
    for (ValueId& output : outputs) output = editor_.add_value();
    const Node& made = editor_.replace(outputs, op, std::move(inputs), std::move(attributes));
    // Later passes trust the types, and the lowered node's own schema may have allowed more.
    try {
      check_input_types(made, editor_.registry(), editor_.graph());
    } catch (const Error& error) {
      fail(error.code(), "{}: as {}, {}", describe(lowered_, editor_.graph()), op, error.what());
    }
    return outputs;
  }
  ValueId constant(Tensor tensor) override { return editor_.add_constant(std::move(tensor)); }

 private:
  Editor& editor_;
  const Node& lowered_;
};

}  // namespace onnxrun
