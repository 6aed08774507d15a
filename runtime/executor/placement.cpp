// Decides where the elements of a frame's values live.

#include <utility>
#include "runtime/executor/steps.hpp"

#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

// Makes `destination` a tensor like `wanted`, keeping its memory if it is one already.
Tensor& fit(Value& destination, const Tensor& wanted) {
  if (destination.is_tensor()) {
    Tensor& given = destination.tensor();
    if (given.dtype() == wanted.dtype() && given.shape() == wanted.shape()) return given;
    require(given.owns_data(), ErrorCode::invalid_argument,
            "the result is {}, but the buffer given for it is {}", describe(wanted),
            describe(given));
  }
  destination = Tensor(wanted.dtype(), wanted.shape());
  return destination.tensor();
}

// A result must not share elements with the model, an input or a slot.
void detach(Value& value) {
  if (value.is_tensor() && value.tensor().owner().use_count() != 1) value = value.clone();
  if (value.kind() != Value::Kind::sequence) return;
  for (Value& item : value.edit_items()) detach(item);
}

}  // namespace

// The values alive at this step keep their blocks, and all later ones are assigned anew.
void Frame::Steps::start_placing(int index) {
  placing_ = true;
  arena_.forget();
  for (Slot& slot : slots) {
    slot.released = false;
    if (slot.born >= index) slot.block = nullptr;
    if (slot.block != nullptr && slot.last_use >= index) ++slot.block->holders;
  }
  arena_.collect();
}

void Frame::Steps::place(Slot& slot, int index) {
  using Kind = Slot::Request::Kind;
  if (slot.request.kind == Kind::view) {
    slot.block = slot.request.sources[0]->block;
    if (slot.block != nullptr) ++slot.block->holders;
    return;
  }
  if (slot.destination != nullptr || slot.request.kind == Kind::strings) return;
  for (const Slot* offered : slot.request.sources) {
    if (offered != nullptr && offered->last_use == index && offered->fills_block() &&
        offered->block->holders == 1) {
      slot.block = offered->block;
      ++slot.block->holders;
      return;
    }
  }
  slot.block = &arena_.acquire(slot.dtype() == DType::string ? 0 : slot.bytes);
}

void Frame::Steps::release_dead(const Step& step, int index) {
  for (size_t operand = 0; operand < step.run.input_count() + step.output_count; ++operand) {
    // The outputs follow the inputs in one list.
    Slot& slot = step.input(operand);
    if (slot.block == nullptr || slot.last_use != index) continue;
    if (!std::exchange(slot.released, true)) arena_.release(*slot.block);
  }
}

void Frame::Steps::find_memory(Slot& slot) {
  Tensor& tensor = slot.tensor_;
  tensor.owner_.reset();
  if (tensor.dtype_ != DType::string && slot.block != nullptr) {
    tensor.data_ = slot.block->fit(slot.bytes);
  } else if (tensor.dtype_ != DType::string && slot.destination != nullptr) {
    tensor.data_ = fit(*slot.destination, tensor).data_;
  } else {
    tensor = Tensor(tensor.dtype_, tensor.shape_);
  }
}

void Frame::Steps::deliver(Slot& slot, Value& destination) {
  if (slot.is_tensor()) {
    const Tensor& result = slot.tensor_;
    copy_elements(result.dtype_, result.data_, fit(destination, result).data_, result.size_);
    return;
  }
  destination = std::ranges::count(outputs, &slot) == 1 ? take(slot) : static_cast<Value&>(slot);
  detach(destination);
}

}  // namespace onnxrun
