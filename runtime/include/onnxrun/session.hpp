#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/model.hpp"

namespace onnxrun {

/// An output that is the next run's input.
struct StatePair {
  std::string output;
  std::string input;
};

/// The time spent in one node of the optimised graph, without that of the nodes in its bodies.
struct NodeProfile {
  std::string name;
  std::string op;
  /// As in the last call, for example "float32[2,3] float32[3] -> float32[2,3]".
  std::string shapes;
  int64_t calls = 0;
  double seconds = 0;
  /// Arithmetic operations over all calls, for the operators that count them.
  double flops = 0;
};

/// Told of each call of a node as it ends. The interval includes the nodes in its bodies.
using NodeObserver =
    std::function<void(const NodeProfile& node, std::chrono::steady_clock::time_point start,
                       std::chrono::duration<double> elapsed)>;

class MemoryBudget;
class ThreadPool;

/// Threads for several Sessions to share. `threads` is as in SessionOptions. The workers help one
/// caller at a time; any other does that part of its run alone, and never waits for them.
ONNXRUN_API std::shared_ptr<ThreadPool> make_thread_pool(int threads = 0);

struct SessionOptions {
  /// Threads that share a run, the caller's included. 0 means as many as the CPUs that this
  /// process may use. Results do not depend on it.
  int threads = 0;
  /// Whether to time every node; see Session::profile().
  bool profile = false;
  /// What the Session carries from run to run, such as a recurrent state or a key-value cache.
  /// These outputs stay in the Session, and their entries among the results are empty. A run may
  /// leave these inputs out, or give one to set the state. Until then it is the input's default, or
  /// else zeros, with a free axis as long as its namesake in the other inputs, empty if it is the
  /// one that grows, and otherwise 1. A run that fails leaves the state as it was.
  std::vector<StatePair> state = {};
  /// The most bytes that the Session's tensors and scratch may take at once, with the results that
  /// the caller still holds. A run that needs more fails. 0 means the machine's memory.
  size_t max_memory = 0;
  /// A run that takes longer fails, also in the middle of a long node. 0 means no limit.
  std::chrono::duration<double> timeout = {};
  /// While this flag is set, from any thread or a signal handler, runs fail in the same way. It
  /// must outlive the Session.
  const std::atomic<bool>* cancel = nullptr;
  /// For timelines. Needs `profile`.
  NodeObserver observer = {};
  /// If set, runs use these threads, and `threads` is ignored.
  std::shared_ptr<ThreadPool> pool = {};
};

/// What may differ from one run to the next.
struct RunOptions {
  /// The positions in Model::outputs() of the outputs to compute; empty means all. Nodes that only
  /// the others need do not run, and the others' entries among the results are left as they are.
  std::span<const size_t> outputs = {};
  /// As SessionOptions::cancel, for this run alone.
  const std::atomic<bool>* cancel = nullptr;
  /// For a host that has to look for signals: a long run calls this on the caller's thread about
  /// ten times a second, and is cancelled once it returns true.
  std::function<bool()> should_stop = {};
};

/// The results of a run, in the order of Model::outputs(). Later runs do not change them.
class ONNXRUN_API Outputs {
 public:
  explicit Outputs(std::vector<NamedValue> values) : values_(std::move(values)) {}

  const Value& operator[](std::string_view name) const;
  const Value& operator[](size_t index) const;
  size_t size() const { return values_.size(); }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

 private:
  std::vector<NamedValue> values_;
};

/// The working memory and threads for running a model. Cheap to make; one caller at a time.
/// A Runner takes any number.
class ONNXRUN_API Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Runs on inputs given by name.
  Outputs run(std::span<const NamedValue> inputs, const RunOptions& options = {});
  Outputs run(std::initializer_list<NamedValue> inputs, const RunOptions& options = {}) {
    return run(std::span(inputs.begin(), inputs.size()), options);
  }

  /// Runs on inputs in the order of Model::inputs(); an empty or missing value takes the default.
  /// `outputs` has an entry for each of Model::outputs(). An entry that holds a tensor of the
  /// result's type and shape is overwritten in place, and any other is replaced, except that a
  /// view of the caller's memory that does not fit is an error. Once shapes are steady, a numeric
  /// model runs this way without allocating.
  void run(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options = {});

  /// Forgets SessionOptions::state, so that the next run begins a new stream.
  void reset_state();

  /// Totals since the last call of this function. Needs SessionOptions::profile.
  std::vector<NodeProfile> profile();

 private:
  friend class Runner;
  Session(const Model& model, const SessionOptions& options, std::shared_ptr<MemoryBudget> budget);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnxrun
