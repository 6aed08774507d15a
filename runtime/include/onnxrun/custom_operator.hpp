#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/value.hpp"

namespace onnxrun {

/// The attributes of one node. A number or a string is a tensor of one element: int64, float32 or
/// string. Returns null for a name that the node does not have.
using AttributeLookup = std::function<const Tensor*(std::string_view name)>;

/// Computes a node's outputs. An input that the node leaves out is an empty Value. The inputs are
/// borrowed for the call. Throwing any std::exception fails the run with its message.
using Compute = std::function<std::vector<Value>(std::span<const Value> inputs)>;

/// An operator that the embedding program supplies, through LoadOptions::custom_operators.
struct CustomOperator {
  std::string domain;
  std::string name;
  /// It serves models that import this version of the domain or a later one, up to the version of
  /// the next operator of the same name.
  int version = 1;
  /// Called for each node in each Session, before the node first runs.
  std::function<Compute(const AttributeLookup& attribute)> create;
};

}  // namespace onnxrun
