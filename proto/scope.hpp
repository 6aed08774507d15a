#pragma once

#include <map>
#include <memory_resource>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// The names of one graph, or of one call of a function, and the values that they stand for.
class Scope {
 public:
  /// `outer` is the scope around a body. A function sees no names but its own, and its values get
  /// `prefix` in front of theirs.
  Scope(Graph& graph, Scope* outer, std::string prefix = {})
      : graph(graph), prefix(std::move(prefix)), outer_(outer) {}

  void reserve(size_t names) { names_.reserve(names); }
  /// Makes a value with this name, or gives the name to `value`. Throws if the name is taken.
  ValueId define(std::string_view name);
  void define(std::string_view name, ValueId value);
  /// The value of a name in this scope alone, or null.
  const ValueId* find(std::string_view name) const;
  /// The value of a name here or further out; kNoValue for "". Throws if there is none.
  ValueId resolve(std::string_view name);

  Graph& graph;
  const std::string prefix;
  /// Values below this id are graph inputs, whose initializers are only defaults.
  ValueId first_constant = 0;
  /// For each value of the outer graph that this body reads, its stand-in here.
  std::map<ValueId, ValueId> captured;

 private:
  Scope* outer_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, ValueId> names_{&memory_};
};

}  // namespace onnxrun
