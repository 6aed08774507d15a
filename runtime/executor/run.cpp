// Runs a frame's steps, preparing those whose inputs have changed.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime/executor/steps.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {

void Frame::Steps::run() {
  environment.interruption.check();
  if (placement != Placement::settled) start_placing(0);
  int index = 0;
  try {
    for (Step& step : steps) {
      environment.interruption.check();
      if (step.skipped) [[unlikely]] {
        if (placement == Placement::under_way) release_dead(step, index);
      } else if (step.state != Step::State::current || placement != Placement::settled)
          [[unlikely]] {
        run_changed(step, index);
      } else if (!step.stable) {
        execute(step);
      }
      ++index;
    }
  } catch (const Error& error) {
    // The node that built this graph is named in its place.
    if (built) throw;
    fail(error.code(), "{}: {}", describe(graph.nodes[index], graph), error.what());
  }
  placement = Placement::settled;
  discarded.clear();
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (destinations[output] != nullptr) deliver(*outputs[output], *destinations[output]);
  }
}

void Frame::Steps::run_changed(Step& step, int index) {
  const auto has_changed = [](const auto& watched) {
    const auto& [slot, bytes] = watched;
    return std::memcmp(slot->tensor_.data_, bytes.data(), bytes.size()) != 0;
  };
  if (step.state == Step::State::watching && std::ranges::any_of(step.watched, has_changed)) {
    step.state = Step::State::stale;
  }
  if (step.state == Step::State::stale) prepare(step);
  if (placement == Placement::outdated) start_placing(index);

  if (!step.stable) {
    placement == Placement::under_way ? execute_placing(step, index) : execute(step);
  } else if (step.state != Step::State::current) {
    execute(step);
    for (size_t output = 0; output < step.output_count; ++output) {
      publish_stable(step.output(output));
    }
  }
  if (placement == Placement::under_way) release_dead(step, index);
  step.state = step.resting;
}

void Frame::Steps::prepare(Step& step) {
  const Node& node = step.run.node();
  check_input_types(node, environment.registry, [&](size_t input) {
    return TypeTag{step.input(input).kind(), step.input(input).dtype()};
  });
  const Implementation& implementation = node.row->implementation;
  if (implementation.eval != nullptr) {
    step.kernel = implementation.eval;
    return;
  }

  // If `prepare` throws, the requests are half made, and the next run must place them all anew.
  const Placement before = std::exchange(placement, Placement::outdated);
  requests_.clear();
  for (size_t output = 0; output < step.output_count; ++output) {
    requests_.push_back(std::exchange(step.output(output).request, {}));
  }
  step.watched.clear();
  step.resting = Step::State::current;
  // The store may now drop a layout that the new shapes do not want, before it makes the next.
  step.kernel = nullptr;
  step.weights.clear();
  Prepare context;
  static_cast<NodeContext&>(context) = step.run;
  step.kernel = implementation.prepare(context);

  bool has_work = false;
  bool same_requests = true;
  for (size_t output = 0; output < step.output_count; ++output) {
    const Slot& slot = step.output(output);
    same_requests = same_requests && slot.request == requests_[output];
    const bool declared = slot.request.kind != Slot::Request::Kind::undeclared;
    has_work |= step.run.has_output(output) && (!declared || slot.tensor_.size_ > 0);
  }
  if (same_requests || before == Placement::under_way) placement = before;
  if (!has_work) step.kernel = nullptr;
}

inline void Frame::Steps::execute(Step& step) {
  for (size_t output = 0; output < step.output_count; ++output) {
    Slot& slot = step.output(output);
    Tensor& tensor = slot.tensor_;
    if (slot.request.kind == Slot::Request::Kind::view) {
      tensor.data_ = slot.request.sources[0]->tensor_.bytes() + slot.view_offset;
    } else if (slot.request.kind == Slot::Request::Kind::numbers && slot.block != nullptr) {
      tensor.data_ = slot.block->fit(slot.bytes);
    } else if (slot.request.kind != Slot::Request::Kind::undeclared) {
      find_memory(slot);
    }
  }
  if (environment.profile && in_model) [[unlikely]] {
    execute_timed(step);
  } else if (step.kernel) {
    step.kernel(step.run);
  }
}

void Frame::Steps::execute_placing(Step& step, int index) {
  for (size_t output = 0; output < step.output_count; ++output) place(step.output(output), index);
  execute(step);
  // An undeclared output that took no memory in this run may do so in the next.
  for (size_t output = 0; output < step.output_count; ++output) {
    Slot& slot = step.output(output);
    const bool undeclared = slot.request.kind == Slot::Request::Kind::undeclared;
    if (undeclared && slot.block == nullptr && slot.needs_block()) slot.block = &blocks.acquire(0);
  }
}

void Frame::Steps::execute_timed(Step& step) {
  Profile& profile = *environment.profile;
  const Node& node = step.run.node();
  const size_t position = profile.positions.try_emplace(&node, profile.nodes.size()).first->second;
  if (position == profile.nodes.size()) {
    const bool named = !node.name.empty() || node.output(0) == kNoValue;
    profile.nodes.push_back({named ? node.name : graph.values[node.outputs[0]].name, node.op});
  }
  const bool describe_shapes =
      step.state == Step::State::stale || profile.nodes[position].calls == 0;
  std::string shapes;
  for (size_t input = 0; describe_shapes && input < node.inputs.size(); ++input) {
    if (step.run.has_input(input)) shapes += describe(step.input(input)) + ' ';
  }

  const double booked = profile.seconds;
  const auto start = std::chrono::steady_clock::now();
  if (step.kernel) step.kernel(step.run);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  NodeProfile& entry = profile.nodes[position];
  ++entry.calls;
  entry.flops += step.flops;
  entry.seconds += elapsed.count() - (profile.seconds - booked);
  profile.seconds = booked + elapsed.count();
  if (describe_shapes) entry.shapes = shapes + "->";
  for (size_t output = 0; describe_shapes && output < step.output_count; ++output) {
    if (step.run.has_output(output)) entry.shapes += ' ' + describe(step.output(output));
  }
  if (environment.observer) environment.observer(entry, start, elapsed);
}

void Frame::Steps::invalidate_readers(const Slot& slot) {
  for (Step* reader : std::span(readers_).subspan(slot.first_reader, slot.reader_count)) {
    reader->state = Step::State::stale;
  }
}

// A new length changes few of the values that follow from shapes: the batch size stays, say. And a
// kernel that only takes such values as data, like a mask, suits their new elements as it is.
void Frame::Steps::publish_stable(Slot& slot) {
  Tensor& tensor = slot.tensor_;
  if (!slot.is_tensor()) return invalidate_readers(slot);
  if (tensor.dtype_ != DType::string && slot.bytes > 0 && slot.bytes <= sizeof slot.few &&
      !slot.request.hollow) {
    const bool is_same = std::memcmp(slot.few.data(), tensor.data_, slot.bytes) == 0;
    std::memcpy(slot.few.data(), tensor.data_, slot.bytes);
    tensor.data_ = slot.few.data();
    tensor.owner_.reset();
    if (is_same) return;
  }
  for (Step* reader : std::span(readers_).subspan(slot.first_reader, slot.reader_count)) {
    if (reader->read_stable) reader->state = Step::State::stale;
    if (reader->stable) reader->state = std::max(reader->state, Step::State::outdated);
  }
}

void Frame::Steps::reshape(Slot& slot, Value::Kind kind, DType dtype, const Shape& shape) {
  Tensor& tensor = slot.tensor_;
  if (slot.kind_ == kind && tensor.dtype_ == dtype && tensor.shape_ == shape) return;
  tensor.size_ = element_count(dtype, shape);
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  slot.kind_ = kind;
  slot.bytes = tensor.byte_size();
  invalidate_readers(slot);
}

void Frame::Steps::declare(Slot& slot, DType dtype, const Shape& shape) {
  reshape(slot, Value::Kind::tensor, dtype, shape);
  slot.tensor_.owner_.reset();
}

void Frame::Steps::lend(Slot& slot, const Value& value) {
  reshape(slot, value.kind_, value.dtype(), value.tensor_.shape_);
  slot.tensor_.data_ = value.tensor_.data_;
  slot.tensor_.owner_.reset();
  slot.items_ = value.items_;
}

Value Frame::Steps::take(Slot& slot) {
  Value value = static_cast<const Value&>(slot);
  if (!slot.stable) slot.items_.reset();
  return value;
}

}  // namespace onnxrun
