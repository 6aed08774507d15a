#pragma once

#include <memory_resource>
#include <unordered_map>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Merges nodes that compute the same thing, as a sweep comes to them.
class Duplicates {
 public:
  void merge(Editor& editor, Node& node);

 private:
  void merge_constant(Editor& editor, ValueId value);

  std::pmr::monotonic_buffer_resource memory_;
  // By hash. A collision only costs a missed merge.
  std::pmr::unordered_map<size_t, ValueId> constants_{&memory_};
  std::pmr::unordered_map<size_t, const Node*> nodes_{&memory_};
};

}  // namespace onnxrun
