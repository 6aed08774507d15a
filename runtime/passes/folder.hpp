#pragma once

#include "runtime/executor/environment.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Runs nodes whose inputs are all constants, so that their outputs become constants too.
class Folder {
 public:
  explicit Folder(const Registry& registry) : environment_{registry, weights_, Workspace(1)} {}

  /// Returns false, and leaves the node to run later, if it is not constant, if it fails, or if its
  /// results are much larger than its inputs.
  bool fold(Editor& editor, Node& node);

 private:
  WeightStore weights_;
  Environment environment_;
  size_t growth_ = 0;
};

}  // namespace onnxrun
