#pragma once

#include <map>
#include <string>
#include <string_view>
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

  void reserve(size_t names);
  /// Makes a value with this name, or gives the name to `value`. Throws if the name is taken.
  ValueId define(std::string_view name);
  void define(std::string_view name, ValueId value);
  /// The value of a name in this scope alone, or null. It lasts until the next is defined.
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
  struct Entry {
    std::string_view name;
    uint32_t hash = 0;
    ValueId value = kNoValue;
  };
  /// Where a name is, or the vacant entry at which it would be.
  size_t position_of(std::string_view name, uint32_t hash) const;

  Scope* outer_;
  /// Open addressing, because following a map's nodes was a fifth of loading a large graph.
  std::vector<Entry> entries_ = std::vector<Entry>(8);
  size_t count_ = 0;
};

}  // namespace onnxrun
