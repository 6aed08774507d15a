// What an operator keeps from run to run, and how its caches get through If and Composites.

#include <algorithm>

#include "runtime/executor/steps.hpp"

namespace onnxrun {
namespace {

bool reads_elements(const Node& node) { return node.row->purity != Purity::shape_only; }

bool reads_input(const Graph& body, size_t position) {
  const ValueId input = body.inputs[position];
  const auto reads = [&](const Node& node) {
    return reads_elements(node) && std::ranges::count(node.inputs, input) > 0;
  };
  return std::ranges::any_of(body.nodes, reads) || std::ranges::count(body.outputs, input) > 0;
}

}  // namespace

bool Frame::Steps::is_read(const Slot& slot, int by_steps, int by_user) const {
  const auto reads = [](const Step* reader) { return reads_elements(reader->run.node()); };
  const auto readers = std::span(readers_).subspan(slot.first_reader, slot.reader_count);
  return std::ranges::count_if(readers, reads) == by_steps &&
         std::ranges::count(outputs, &slot) == by_user;
}

bool Frame::Steps::claim_cache(const Slot& past, Slot& present) {
  if (present.is_cache) return true;
  if (parent != nullptr && environment.feedback.empty()) return false;
  const size_t input = std::ranges::find(inputs, &past) - inputs.begin();
  const size_t output = std::ranges::find(outputs, &present) - outputs.begin();
  if (input == inputs.size() || output == outputs.size() || !is_read(past, 1, 0)) return false;
  if (parent == nullptr) environment.updated_caches[{&graph, input}] = output;
  if (!is_read(present, 0, 1)) return false;
  if (parent != nullptr) return claim_from_caller(input, output) && (present.is_cache = true);

  for (Feedback& pair : environment.feedback) {
    if (pair.graph != &graph || pair.output != output || pair.input != input) continue;
    present.destination = destinations[output] = nullptr;
    return pair.kept_by_operator = present.is_cache = true;
  }
  return false;
}

bool Frame::Steps::claim_from_caller(size_t input, size_t output) {
  if (caller == nullptr || output >= caller->output_count) return false;
  Slot& present = caller->output(output);
  // For other shapes an operator may build another graph, so it must have made the claim itself.
  if (built) return present.is_cache;

  // The other branch of an If would take the cache for a dense tensor.
  for (const Attribute& attribute : caller->run.node().attributes) {
    if (!attribute.graph || attribute.graph.get() == &graph) continue;
    if (reads_input(*attribute.graph, input)) return false;
  }
  return parent->claim_cache(caller->input(first_passed + input), present);
}

bool Prepare::feeds_back(size_t output, size_t input) {
  const Frame::Step& step = frame_->steps_->steps[step_];
  return has_output(output) && has_input(input) &&
         frame_->steps_->claim_cache(step.input(input), step.output(output));
}

Kernel Frame::built_once(Prepare& op, std::vector<int64_t> key, FunctionRef<Kernel()> build) {
  for (size_t input = 0; input < op.input_count(); ++input) {
    key.push_back(static_cast<int64_t>(op.dtype(input)));
  }
  auto& built = op.frame_->steps_->steps[op.step_].built;
  if (!built || built->first != key) {
    built = std::make_unique<std::pair<std::vector<int64_t>, Kernel>>(std::move(key), build());
  }
  return built->second;
}

std::shared_ptr<void>& Prepare::state_holder() {
  Frame::Steps* frame = frame_->steps_.get();
  Frame::Step* step = &frame->steps[step_];
  bool has_cache = false;
  for (size_t output = 0; output < output_count(); ++output) {
    has_cache |= step->output(output).is_cache;
  }
  // A graph that an operator has built may last for one length only, and a cache lasts for all.
  for (; has_cache && frame->built; frame = frame->parent) step = frame->caller;
  return step->kept;
}

}  // namespace onnxrun
