#pragma once

// The inside of a Frame, shared by the files of this folder.

#include <limits>
#include <list>
#include <span>
#include <vector>

#include "runtime/executor/arena.hpp"
#include "runtime/executor/environment.hpp"
#include "runtime/executor/frame.hpp"

namespace onnxrun {

/// A value of the graph, and where its elements are.
struct Frame::Slot : Value {
  static constexpr int kForever = std::numeric_limits<int>::max();

  /// What `prepare` said about an output. Blocks are assigned anew only when this changes.
  struct Request {
    enum class Kind : uint8_t { undeclared, numbers, strings, view };
    Kind kind = Kind::undeclared;
    /// Whether a view covers all of its source.
    bool whole = false;
    /// The input that a view looks into, or those on offer for use in place.
    std::array<Slot*, 3> sources{};
    bool operator==(const Request&) const = default;
  };

  /// Whether its elements start where its block does, whatever its shape.
  bool fills_block() const {
    const Slot* root = this;
    while (root->request.whole) root = root->request.sources[0];
    return root->block != nullptr && root->request.kind == Request::Kind::numbers;
  }

  Request request;
  size_t bytes = 0;
  size_t view_offset = 0;
  Arena::Block* block = nullptr;
  /// Where the caller wants a graph output.
  Value* destination = nullptr;
  /// The steps that read it, as a range of Steps::readers.
  uint32_t first_reader = 0;
  uint32_t reader_count = 0;
  int born = -1;
  int last_use = -1;
  /// Whether this round of placing has given its block back.
  bool released = false;
  bool constant = false;
  /// Whether it depends only on shapes and constants. It then lives outside the arena, and is
  /// computed again only when one of those shapes changes.
  bool stable = false;
};

struct Frame::Step {
  Slot& input(size_t index) const { return static_cast<Slot&>(*run.inputs_[index]); }
  Slot& output(size_t index) const { return static_cast<Slot&>(*run.outputs_[index]); }

  /// Whether it must be prepared before it runs.
  bool stale = true;
  bool stable = false;
  /// Whether `prepare` read a value that is too large to keep a copy of.
  bool always_stale = false;
  /// Whether only outputs that the caller does not want need it.
  bool skipped = false;
  uint32_t output_count = 0;
  Run run;
  Kernel kernel;
  /// Copies of the inputs that `prepare` read and that may change from run to run.
  std::vector<std::pair<const Slot*, std::string>> watched;
  std::shared_ptr<void> state;
  double flops = 0;
};

class Frame::Steps {
 public:
  Steps(Frame& frame, std::unique_ptr<Graph> built, const Graph& graph, Environment& environment);

  void run();
  /// Makes a slot a tensor that has no memory yet.
  void declare(Slot& slot, DType dtype, const Shape& shape);
  /// Sets a slot to a value whose elements stay where they are.
  void lend(Slot& slot, const Value& value);
  /// Points a tensor at memory for its present shape.
  void find_memory(Slot& slot);
  static Value take(Slot& slot);
  /// Whether a slot's elements are read this many times by steps, and by the frame's user.
  bool is_read(const Slot& slot, int by_steps, int by_user) const;

  const std::unique_ptr<Graph> built;
  const Graph& graph;
  Environment& environment;
  /// Nodes that an operator built are short-lived, so their data is not kept with the Model's.
  SharedData own_shared;
  SharedData* shared;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Slot*> inputs;
  std::vector<Slot*> outputs;
  std::vector<Value*> destinations;
  /// What kernels allocated in this run for outputs that their nodes do not list.
  std::list<Tensor> discarded;
  /// False until every output has its block, and again when a request changes.
  bool placed = false;

 private:
  void link_readers();
  /// Gives a slot a kind, type and shape, and marks its readers stale if that is a change.
  void reshape(Slot& slot, Value::Kind kind, DType dtype, const Shape& shape);
  void invalidate_readers(const Slot& slot);
  void run_changed(Step& step, int index);
  void prepare(Step& step);
  void execute(Step& step);
  void execute_timed(Step& step);
  void start_placing(int index);
  void place(Slot& slot, int index);
  void release_dead(const Step& step, int index);
  void deliver(Slot& slot, Value& destination);

  std::vector<Value*> operands_;
  std::vector<Step*> readers_;
  std::vector<Slot::Request> requests_;
  Arena arena_;
  /// Whether this run is assigning blocks to the steps that it has yet to reach.
  bool placing_ = false;
};

}  // namespace onnxrun
