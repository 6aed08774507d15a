#pragma once

#include <memory>

#include "runtime/executor/context.hpp"

namespace onnxrun {

struct Environment;

/// Runs one graph: the main one of a Session, or a body of one of its nodes.
class Frame {
 public:
  /// `parent` is the frame of the node that runs this one, if any.
  Frame(const Graph& graph, Environment& environment, Frame* parent = nullptr);
  /// For a graph that no Model holds.
  Frame(Graph&& graph, Environment& environment, Frame* parent = nullptr);
  ~Frame();

  const Graph& graph() const;

  /// Sets an input. A tensor is borrowed: its elements must stay as they are until run() returns
  /// and the outputs have been used.
  void bind(size_t input, const Value& value);
  void bind(size_t input, Value&& value);
  /// Has the next run put an output into `destination`, as Session::run describes.
  void direct(size_t output, Value& destination);
  /// Has later runs skip the steps that none of the wanted outputs needs. Forgets every direct().
  void select(const std::vector<bool>& wanted);

  void run();
  /// Runs on a node's inputs from `first_input` on, skipping those that it leaves out, and makes
  /// the outputs the node's.
  void run_for(Run& node, size_t first_input = 0);

  /// An output of the last run. Its memory lasts until a frame that is nested as deep runs.
  const Value& output(size_t output) const;
  /// The same, but a sequence is moved out so that its next owner can edit it without a copy.
  Value take_output(size_t output);
  /// Another buffer of the arena on each call, for the node that runs this frame to keep. Other
  /// nodes use it too, so its contents last only until the node returns.
  Buffer& spare();

  /// The kernel that `build` made when this node was last prepared, if its inputs' types and `key`
  /// are as they were, or else a new one. It must run a Composite that suits all shapes of that
  /// key, which then need not be built again for each token. `build` must not call Prepare::read.
  static Kernel built_once(Prepare& op, std::vector<int64_t> key, FunctionRef<Kernel()> build);

 private:
  friend class Prepare;
  friend class Run;
  struct Slot;
  struct Step;
  class Steps;
  std::unique_ptr<Steps> steps_;
};

/// A kernel that calls Frame::run_for.
Kernel run_frame(std::shared_ptr<Frame> frame, size_t first_input = 0);

}  // namespace onnxrun
