#pragma once

// Small graphs for C++ tests, which have no means of writing ONNX files.

#include <string>
#include <vector>

#include "runtime/api/compiled_model.hpp"
#include "runtime/executor/frame.hpp"

namespace onnxrun {

/// Builds a graph node by node, and runs it on a Frame.
class TestGraph {
 public:
  ValueId input(DType dtype) { return graph_.inputs.emplace_back(graph_.add_value({}, dtype)); }

  ValueId add(const std::string& op, std::vector<ValueId> inputs, Attributes attributes = {}) {
    Node& node = graph_.nodes.emplace_back(Node{.op = op,
                                                .opset = kNewestOpset,
                                                .inputs = std::move(inputs),
                                                .outputs = {graph_.add_value()},
                                                .attributes = std::move(attributes)});
    operators_.registry().bind(node);
    return node.outputs[0];
  }

  /// Runs up to the last node, whose result goes into `output`.
  void run(const std::vector<Value>& inputs, Value& output) {
    if (!frame_) {
      graph_.outputs = graph_.nodes.back().outputs;
      graph_.weights = &weights_;
      run_passes(graph_, operators_.registry(), true);
      frame_.emplace(graph_, environment_);
    }
    for (size_t i = 0; i < inputs.size(); ++i) frame_->bind(i, inputs[i]);
    frame_->direct(0, output);
    frame_->run();
  }

 private:
  Operators operators_{{}};
  WeightStore weights_;
  Environment environment_{operators_.registry(), weights_, Workspace(2)};
  Graph graph_;
  std::optional<Frame> frame_;
};

}  // namespace onnxrun
