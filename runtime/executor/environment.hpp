#pragma once

#include <map>
#include <memory>
#include <vector>

#include "onnxrun/session.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/executor/arena.hpp"
#include "runtime/graph/registry.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {

/// The times of a Session's nodes, in the order in which they first ran.
struct Profile {
  std::vector<NodeProfile> nodes;
  std::map<const Node*, size_t> positions;
  /// All the time booked so far, from which a node with bodies tells their share from its own.
  double seconds = 0;
};

/// An output of a graph that the Session feeds back to an input; both are positions.
struct Feedback {
  const Graph* graph;
  size_t output;
  size_t input;
  /// Set once Prepare::feeds_back has let an operator keep it.
  bool kept_by_operator = false;
};

/// What the frames of one Session have in common.
struct Environment {
  /// Call between runs. Gives the system the memory that only earlier, larger runs needed.
  void free_idle_memory();
  /// Gives up all memory that the next run can do without.
  void free_memory();

  const Registry& registry;
  WeightStore& weights;
  Workspace workspace;
  /// Null unless the Session profiles.
  std::unique_ptr<Profile> profile = {};
  NodeObserver observer = {};
  Interruption interruption = {};
  std::vector<Feedback> feedback = {};
  /// By input of a main graph, the output about which its only reader has asked
  /// Prepare::feeds_back. That operator updates a cache, and can do so where the cache lies.
  std::map<std::pair<const Graph*, size_t>, size_t> updated_caches = {};
  Arena arena = {};
};

}  // namespace onnxrun
