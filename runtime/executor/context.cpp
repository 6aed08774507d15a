#include "runtime/executor/context.hpp"

#include <algorithm>

#include "runtime/base/fork.hpp"
#include "runtime/executor/steps.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {

const Value& NodeContext::absent() {
  return computed_once([] { return Value(); });
}

const Tensor& Prepare::read(size_t input) {
  // Shapes, axes and scales fit; comparing more than that would cost as much as preparing.
  constexpr size_t kMaxWatchedBytes = 512;
  const Tensor& tensor = at(input).tensor();
  Frame::Step& step = frame_->steps_->steps[step_];
  const Frame::Slot& slot = step.input(input);
  step.read_stable |= slot.stable;
  if (slot.stable || tensor.size() == 0) return tensor;
  if (tensor.dtype() == DType::string || tensor.byte_size() > kMaxWatchedBytes) {
    step.resting = Frame::Step::State::stale;
  } else {
    const auto* bytes = reinterpret_cast<const char*>(tensor.bytes());
    step.watched.emplace_back(&slot, std::string(bytes, tensor.byte_size()));
    step.resting = std::max(step.resting, Frame::Step::State::watching);
  }
  return tensor;
}

const Tensor* Prepare::constant(size_t input) const {
  const bool is_constant = has_input(input) && frame_->steps_->steps[step_].input(input).constant;
  return is_constant ? &at(input).tensor() : nullptr;
}

void Prepare::output(size_t output, DType dtype, const Shape& shape) {
  using Kind = Frame::Slot::Request::Kind;
  if (!has_output(output)) return;
  Frame::Slot& slot = frame_->steps_->steps[step_].output(output);
  frame_->steps_->declare(slot, dtype, shape);
  slot.request = {dtype == DType::string ? Kind::strings : Kind::numbers};
}

void Prepare::view(size_t output, size_t input, const Shape& shape, size_t first_element) {
  if (!has_output(output)) return;
  const Frame::Step& step = frame_->steps_->steps[step_];
  Frame::Slot& slot = step.output(output);
  const uint64_t count = shape.elements();
  if (count == 0) first_element = 0;
  require(first_element + count <= size(input), "cannot take shape {} from a tensor of shape {}",
          shape, this->shape(input));
  frame_->steps_->declare(slot, dtype(input), shape);
  slot.request = {Frame::Slot::Request::Kind::view, count == size(input), {&step.input(input)}};
  slot.view_offset = first_element * size_of(dtype(input));
}

void Prepare::hollow(size_t output, size_t input, const Shape& shape) {
  view(output, input, {0});
  Frame::Slot& slot = frame_->steps_->steps[step_].output(output);
  frame_->steps_->declare(slot, dtype(input), shape);
  slot.request.hollow = true;
}

void Prepare::allow_in_place(size_t output, size_t input) {
  if (!has_output(output) || !has_input(input)) return;
  const Frame::Step& step = frame_->steps_->steps[step_];
  Frame::Slot& slot = step.output(output);
  const bool fits = slot.request.kind == Frame::Slot::Request::Kind::numbers &&
                    slot.bytes == step.input(input).bytes;
  // An input that is passed twice may be read in another order through its other position.
  const bool only_once = std::count(inputs_, inputs_ + input_count(), inputs_[input]) == 1;
  const auto vacant = std::ranges::find(slot.request.sources, nullptr);
  if (fits && only_once && vacant != slot.request.sources.end()) *vacant = &step.input(input);
}

std::shared_ptr<Frame> Prepare::make_frame(const Graph& body) {
  return std::make_shared<Frame>(body, frame_->steps_->environment, frame_);
}

std::shared_ptr<Frame> Prepare::make_frame(Graph&& built) {
  return std::make_shared<Frame>(std::move(built), frame_->steps_->environment, frame_);
}

const Registry& Prepare::registry() const { return frame_->steps_->environment.registry; }
size_t Prepare::threads() const { return frame_->steps_->environment.workspace.pool.threads(); }
void Prepare::count_flops(double flops) { frame_->steps_->steps[step_].flops = flops; }

Tensor Prepare::packed(std::initializer_list<const Tensor*> sources, std::string_view layout,
                       FunctionRef<Tensor()> pack) {
  Frame::Steps& frame = *frame_->steps_;
  return frame.steps[step_].weights.emplace_back(
      frame.environment.weights.packed(sources, layout, pack));
}

const void* Prepare::shared_data(int64_t format, FunctionRef<std::shared_ptr<void>()> build) {
  std::vector<const Tensor*> constants(input_count());
  for (size_t input = 0; input < constants.size(); ++input) constants[input] = constant(input);
  Frame::Steps& frame = *frame_->steps_;
  const Tensor entry = frame.environment.weights.parsed(*node_, constants, format, build);
  return frame.steps[step_].weights.emplace_back(entry).owner().get();
}

Tensor& Run::allocate(size_t output, DType dtype, const Shape& shape) {
  Frame::Steps& frame = *frame_->steps_;
  if (output >= output_count()) return frame.discarded.emplace_back(dtype, shape);
  Frame::Slot& slot = frame.steps[step_].output(output);
  frame.declare(slot, dtype, shape);
  frame.find_memory(slot);
  return slot.tensor();
}

void Run::set(size_t output, Value value) {
  if (!has_output(output)) return;
  if (value.is_tensor() && !value.tensor().owns_data()) {
    const Tensor& source = value.tensor();
    Tensor& copy = allocate(output, source.dtype(), source.shape());
    return copy_elements(source.dtype(), source.bytes(), copy.bytes(), source.size());
  }
  Frame::Slot& slot = frame_->steps_->steps[step_].output(output);
  frame_->steps_->lend(slot, value);
  static_cast<Value&>(slot) = std::move(value);
}

Value Run::take(size_t input) {
  if (kind(input) != Value::Kind::sequence) return at(input);
  Frame::Slot& slot = frame_->steps_->steps[step_].input(input);
  const bool last_reader = slot.last_use == static_cast<int>(step_) &&
                           std::count(inputs_, inputs_ + input_count(), &slot) == 1;
  return last_reader ? Frame::Steps::take(slot) : at(input);
}

Workspace& Run::workspace() const { return frame_->steps_->environment.workspace; }

}  // namespace onnxrun
