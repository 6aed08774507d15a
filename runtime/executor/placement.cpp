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
  placement = Placement::under_way;
  blocks.forget();
  for (Slot& slot : slots) {
    slot.released = false;
    if (slot.born >= index) slot.block = nullptr;
    if (slot.block != nullptr && slot.last_use >= index) ++slot.block->holders;
  }
  blocks.collect();
}

void Frame::Steps::place(Slot& slot, int index) {
  using Kind = Slot::Request::Kind;
  if (slot.request.kind == Kind::view) {
    slot.block = slot.request.sources[0]->block;
    if (slot.block != nullptr) ++slot.block->holders;
    return;
  }
  if (slot.request.kind != Kind::numbers || !slot.needs_block()) return;
  for (const Slot* offered : slot.request.sources) {
    if (offered != nullptr && offered->last_use == index && offered->fills_block() &&
        offered->block->holders == 1) {
      slot.block = offered->block;
      ++slot.block->holders;
      return;
    }
  }
  slot.block = &blocks.acquire(slot.bytes);
}

bool Frame::Steps::is_directed(const Slot& slot) const {
  return slot.outer != nullptr ? parent->is_directed(*slot.outer) : slot.destination != nullptr;
}

void Frame::Steps::place_outside(size_t output, Slot& outer) {
  // If the last run ended in a Reshape, say, its input is what takes memory. It cannot go into the
  // caller's buffer, which has another shape, nor serve a second output if that changes.
  const bool through_views = outputs.size() == 1 && !parent->is_directed(outer);
  Slot& slot = through_views ? outputs[output]->root() : *outputs[output];
  if (slot.outer != nullptr) return;
  Slot* const wanted = slot.born >= 0 && slot.needs_block() ? &slot : nullptr;
  Slot* const former = std::exchange(outside_[output], wanted);
  if (former != nullptr) {
    former->outer = nullptr;
    if (former->request.kind != Slot::Request::Kind::view) placement = Placement::outdated;
  }
  if (wanted != nullptr) {
    wanted->outer = &outer;
    wanted->block = nullptr;
  }
}

void Frame::Steps::release_dead(const Step& step, int index) {
  for (size_t operand = 0; operand < step.run.input_count() + step.output_count; ++operand) {
    // The outputs follow the inputs in one list.
    Slot& slot = step.input(operand);
    if (slot.block == nullptr || slot.last_use != index) continue;
    if (!std::exchange(slot.released, true)) blocks.release(*slot.block);
  }
}

// Null if the slot must have memory of its own.
void* Frame::Steps::room_for(Slot& slot, const Tensor& wanted) {
  if (slot.outer != nullptr) return parent->room_for(*slot.outer, wanted);
  if (slot.destination != nullptr) return fit(*slot.destination, wanted).data_;
  // An undeclared output gets its block only now that its size is known.
  if (slot.block == nullptr && !slot.stable && placement == Placement::under_way) {
    slot.block = &blocks.acquire(wanted.byte_size());
  }
  return slot.block != nullptr ? slot.block->fit(wanted.byte_size()) : nullptr;
}

void Frame::Steps::find_memory(Slot& slot) {
  Tensor& tensor = slot.tensor_;
  tensor.owner_.reset();
  tensor.data_ = tensor.dtype_ != DType::string ? room_for(slot, tensor) : nullptr;
  if (tensor.data_ == nullptr) tensor = Tensor(tensor.dtype_, tensor.shape_);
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
