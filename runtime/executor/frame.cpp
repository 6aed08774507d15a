// Turns a graph into slots and steps, and connects them to a frame's user.

#include "runtime/executor/frame.hpp"

#include <algorithm>
#include <utility>

#include "runtime/executor/steps.hpp"

namespace onnxrun {

Frame::Steps::Steps(Frame& frame, std::unique_ptr<Graph> built_graph, const Graph& model_graph,
                    Environment& environment, Frame* parent_frame)
    : built(std::move(built_graph)),
      graph(built ? *built : model_graph),
      environment(environment),
      parent(parent_frame ? parent_frame->steps_.get() : nullptr),
      depth(parent ? parent->depth + 1 : 0),
      blocks(environment.arena.tier(depth)),
      in_model(!built && (parent == nullptr || parent->in_model)),
      steps(graph.nodes.size()),
      destinations(graph.outputs.size()),
      outside_(graph.outputs.size()) {
  size_t operand_count = 0;
  for (const Node& node : graph.nodes) operand_count += node.inputs.size() + node.outputs.size();
  operands_.reserve(operand_count);
  slots.reserve(1 + operand_count + graph.inputs.size() + graph.outputs.size());

  // The first slot stands for every input that is left out.
  slots.emplace_back().stable = true;
  std::vector<Slot*> slot_of(graph.values.size());
  const auto slot = [&](ValueId value) {
    if (value == kNoValue) return slots.data();
    if (slot_of[value] != nullptr) return slot_of[value];
    Slot& made = slots.emplace_back();
    if (const Tensor* tensor = graph.peek(value)) {
      static_cast<Value&>(made) = *tensor;
      made.constant = made.stable = true;
    }
    return slot_of[value] = &made;
  };

  for (const ValueId input : graph.inputs) inputs.push_back(slot(input));
  for (int index = 0; index < std::ssize(steps); ++index) {
    const Node& node = graph.nodes[index];
    Step& step = steps[index];
    step.run.node_ = &node;
    step.run.frame_ = &frame;
    step.run.step_ = index;
    step.run.inputs_ = operands_.data() + operands_.size();
    step.run.outputs_ = step.run.inputs_ + node.inputs.size();
    step.output_count = node.outputs.size();
    bool inputs_stable = true;
    for (const ValueId value : node.inputs) {
      Slot* input = slot(value);
      operands_.push_back(input);
      input->last_use = index;
      ++input->reader_count;
      inputs_stable &= input->stable;
    }
    step.stable = node.row->purity == Purity::shape_only || (inputs_stable && is_repeatable(node));
    for (const ValueId value : node.outputs) {
      Slot* output = value == kNoValue ? &slots.emplace_back() : slot(value);
      operands_.push_back(output);
      output->born = output->last_use = index;
      output->stable = step.stable;
    }
  }
  for (const ValueId output : graph.outputs) {
    outputs.push_back(slot(output));
    outputs.back()->last_use = Slot::kForever;
  }
  link_readers();
}

void Frame::Steps::link_readers() {
  uint32_t total = 0;
  for (Slot& slot : slots) {
    slot.first_reader = total;
    total += std::exchange(slot.reader_count, 0);
  }
  readers_.resize(total);
  for (Step& step : steps) {
    for (size_t i = 0; i < step.run.input_count(); ++i) {
      Slot& input = step.input(i);
      readers_[input.first_reader + input.reader_count++] = &step;
    }
  }
}

Frame::Frame(const Graph& graph, Environment& environment, Frame* parent)
    : steps_(std::make_unique<Steps>(*this, nullptr, graph, environment, parent)) {}

Frame::Frame(Graph&& graph, Environment& environment, Frame* parent) {
  auto built = std::make_unique<Graph>(std::move(graph));
  const Graph& held = *built;
  steps_ = std::make_unique<Steps>(*this, std::move(built), held, environment, parent);
}

Frame::~Frame() = default;

const Graph& Frame::graph() const { return steps_->graph; }

void Frame::bind(size_t input, const Value& value) { steps_->lend(*steps_->inputs[input], value); }

void Frame::bind(size_t input, Value&& value) {
  bind(input, value);
  steps_->inputs[input]->tensor_.owner_ = std::move(value.tensor_.owner_);
  value = Value();
}

void Frame::direct(size_t output, Value& destination) {
  Slot& slot = *steps_->outputs[output];
  steps_->destinations[output] = &destination;
  if (slot.stable || slot.born < 0) return;
  if (slot.destination == nullptr) steps_->placement = Steps::Placement::outdated;
  slot.destination = &destination;
}

void Frame::select(const std::vector<bool>& wanted) {
  for (Step& step : steps_->steps) step.skipped = true;
  const auto need = [&](const Slot& slot) {
    if (slot.born >= 0) steps_->steps[slot.born].skipped = false;
  };
  for (size_t output = 0; output < wanted.size(); ++output) {
    steps_->outputs[output]->destination = steps_->destinations[output] = nullptr;
    if (wanted[output]) need(*steps_->outputs[output]);
  }
  for (auto step = steps_->steps.rbegin(); step != steps_->steps.rend(); ++step) {
    for (size_t i = 0; !step->skipped && i < step->run.input_count(); ++i) need(step->input(i));
  }
  steps_->placement = Steps::Placement::outdated;
}

void Frame::run() { steps_->run(); }

const Value& Frame::output(size_t output) const { return *steps_->outputs[output]; }

Value Frame::take_output(size_t output) {
  Slot* slot = steps_->outputs[output];
  const bool only_use = slot->items_ && std::ranges::count(steps_->outputs, slot) == 1;
  return only_use ? Steps::take(*slot) : static_cast<const Value&>(*slot);
}

Buffer& Frame::spare() { return steps_->blocks.spare(steps_->spares_taken++); }

void Frame::run_for(Run& node, size_t first_input) {
  for (size_t input = first_input, position = 0; input < node.input_count(); ++input) {
    if (!node.has_input(input)) continue;
    if (node.kind(input) == Value::Kind::sequence) {
      bind(position++, node.take(input));
    } else {
      bind(position++, node.value(input));
    }
  }
  Steps& parent = *steps_->parent;
  Step& step = parent.steps[node.step_];
  steps_->caller = &step;
  steps_->first_passed = first_input;
  const size_t outputs = std::min(node.output_count(), steps_->outputs.size());
  for (size_t output = 0; output < outputs; ++output) {
    steps_->place_outside(output, step.output(output));
  }
  run();
  for (size_t output = 0; output < outputs; ++output) {
    // This frame's blocks, and its inputs', may be reused before the node's output is read.
    const Slot& root = steps_->outputs[output]->root();
    const bool lasts = root.stable || root.outer == &step.output(output) ||
                       (root.born >= 0 && root.tensor_.owns_data());
    // A cache keeps its owner, for the Session to hold.
    if (root.is_tensor() && lasts && !(root.is_cache && root.tensor_.owns_data())) {
      parent.lend(step.output(output), *steps_->outputs[output]);
    } else {
      node.set(output, take_output(output));
    }
  }
}

Kernel run_frame(std::shared_ptr<Frame> frame, size_t first_input) {
  return [frame = std::move(frame), first_input](Run& run) { frame->run_for(run, first_input); };
}

}  // namespace onnxrun
