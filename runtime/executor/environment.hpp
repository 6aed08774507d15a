#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "onnxrun/session.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// What Prepare::shared has built for the nodes of a graph.
class SharedData {
 public:
  const void* get(const Node& node, int64_t format, FunctionRef<std::shared_ptr<void>()> build) {
    const ForkGuard no_fork;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<void>& data = entries_[{&node, format}];
    if (!data) data = build();
    return data.get();
  }

 private:
  // One format may be built from another.
  std::recursive_mutex mutex_;
  std::map<std::pair<const Node*, int64_t>, std::shared_ptr<void>> entries_;
};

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
  const Registry& registry;
  SharedData& shared;
  Workspace workspace;
  /// Null unless the Session profiles.
  std::unique_ptr<Profile> profile = {};
  NodeObserver observer = {};
  Interruption interruption = {};
  std::vector<Feedback> feedback = {};
};

}  // namespace onnxrun
