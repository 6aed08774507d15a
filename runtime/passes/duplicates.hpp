#pragma once

#include <unordered_map>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Merges nodes that compute the same thing, as a sweep comes to them.
class Duplicates {
 public:
  void merge(Editor& editor, Node& node);

 private:
  void merge_constant(Editor& editor, ValueId value);

  // By hash. A collision only costs a missed merge.
  std::unordered_map<size_t, ValueId> constants_;
  std::unordered_map<size_t, const Node*> nodes_;
};

}  // namespace onnxrun
