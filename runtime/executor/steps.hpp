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
    /// Whether a view has a shape but no elements.
    bool hollow = false;
    bool operator==(const Request&) const = default;
  };

  /// Whether its elements start where its block does, whatever its shape.
  bool fills_block() const {
    const Slot* root = this;
    while (root->request.whole) root = root->request.sources[0];
    return root->block != nullptr && root->request.kind == Request::Kind::numbers;
  }

  /// The value that it is a view of, through any number of views, or else itself.
  Slot& root() {
    Slot* root = this;
    while (root->request.kind == Request::Kind::view) root = root->request.sources[0];
    return *root;
  }
  /// Whether a tensor of numbers here would live in a block.
  bool needs_block() const { return !stable && destination == nullptr && outer == nullptr; }

  Request request;
  size_t bytes = 0;
  size_t view_offset = 0;
  Arena::Block* block = nullptr;
  /// Where the caller wants a graph output.
  Value* destination = nullptr;
  /// The output of the parent frame's node in whose memory it lives.
  Slot* outer = nullptr;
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
  /// Whether it goes round as state in a layout of its operator's own; see Prepare::feeds_back.
  bool is_cache = false;
  /// The elements of a stable value that is as small as a shape.
  std::array<int64_t, 6> few{};
};

struct Frame::Step {
  Slot& input(size_t index) const { return static_cast<Slot&>(*run.inputs_[index]); }
  Slot& output(size_t index) const { return static_cast<Slot&>(*run.outputs_[index]); }

  /// Whether its kernel suits its inputs.
  enum class State : uint8_t {
    /// It does, until an input's type or shape changes.
    current,
    /// It does, but its stable outputs must be computed again.
    outdated,
    /// It does if the `watched` values are as they were.
    watching,
    /// It must be prepared before it runs.
    stale,
  };

  State state = State::stale;
  /// The state after it has run. Stale if `prepare` read a value too large to keep a copy of.
  State resting = State::current;
  /// Whether its outputs are stable, so that it runs only after an input has changed.
  bool stable = false;
  /// Whether `prepare` has read the elements of a stable value.
  bool read_stable = false;
  /// Whether only outputs that the caller does not want need it.
  bool skipped = false;
  uint32_t output_count = 0;
  Run run;
  Kernel kernel;
  /// Copies of the inputs that `prepare` read and that may change from run to run.
  std::vector<std::pair<const Slot*, std::string>> watched;
  /// The entries of the Model's store that its kernel uses.
  std::vector<Tensor> weights;
  /// See Prepare::state.
  std::shared_ptr<void> kept;
  /// The key and the kernel of Frame::built_once.
  std::unique_ptr<std::pair<std::vector<int64_t>, Kernel>> built;
  double flops = 0;
};

class Frame::Steps {
 public:
  /// The assignment of values to blocks.
  enum class Placement : uint8_t {
    settled,
    /// A request has changed, so the steps from that one on need their blocks assigned anew.
    outdated,
    /// This run assigns each step's blocks as it reaches the step.
    under_way,
  };

  Steps(Frame& frame, std::unique_ptr<Graph> built, const Graph& graph, Environment& environment,
        Frame* parent);

  void run();
  /// Makes a slot a tensor that has no memory yet.
  void declare(Slot& slot, DType dtype, const Shape& shape);
  /// Sets a slot to a value whose elements stay where they are.
  void lend(Slot& slot, const Value& value);
  /// Points a tensor at memory for its present shape.
  void find_memory(Slot& slot);
  /// Has an output made in the memory of `outer`, a slot of the parent frame, where it can be.
  void place_outside(size_t output, Slot& outer);
  static Value take(Slot& slot);
  /// Whether the Session feeds `present` back to `past`, through any frames around this one, and
  /// only one step sees their elements. If so, marks it as a cache in all those frames.
  bool claim_cache(const Slot& past, Slot& present);

  const std::unique_ptr<Graph> built;
  const Graph& graph;
  Environment& environment;
  Steps* const parent;
  /// The parent's step that has called Frame::run_for, if any, and its first input to be passed on.
  Step* caller = nullptr;
  size_t first_passed = 0;
  const size_t depth;
  Arena::Tier& blocks;
  size_t spares_taken = 0;
  /// Whether its nodes are the Model's. Those that an operator built are timed as part of it.
  const bool in_model;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Slot*> inputs;
  std::vector<Slot*> outputs;
  std::vector<Value*> destinations;
  /// What kernels allocated in this run for outputs that their nodes do not list.
  std::list<Tensor> discarded;
  Placement placement = Placement::outdated;

 private:
  void link_readers();
  /// Whether a slot's elements are read this many times by steps, and by the frame's user.
  bool is_read(const Slot& slot, int by_steps, int by_user) const;
  bool claim_from_caller(size_t input, size_t output);
  /// Gives a slot a kind, type and shape, and marks its readers stale if that is a change.
  void reshape(Slot& slot, Value::Kind kind, DType dtype, const Shape& shape);
  void invalidate_readers(const Slot& slot);
  void publish_stable(Slot& slot);
  void run_changed(Step& step, int index);
  void prepare(Step& step);
  void execute(Step& step);
  void execute_timed(Step& step);
  void start_placing(int index);
  void place(Slot& slot, int index);
  void execute_placing(Step& step, int index);
  void* room_for(Slot& slot, const Tensor& wanted);
  bool is_directed(const Slot& slot) const;
  void release_dead(const Step& step, int index);
  void deliver(Slot& slot, Value& destination);

  std::vector<Value*> operands_;
  std::vector<Step*> readers_;
  std::vector<Slot::Request> requests_;
  /// For each output, the one slot that lives in the parent's memory for it, if any.
  std::vector<Slot*> outside_;
};

}  // namespace onnxrun
