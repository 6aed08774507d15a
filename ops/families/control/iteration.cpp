#include "ops/families/control/iteration.hpp"

#include "runtime/values/convert.hpp"

namespace onnxrun {

void check_body(const NodeContext& op, const Graph& body, size_t inputs, size_t outputs) {
  const size_t own_inputs = body.inputs.size() - op.node().captures;
  require(own_inputs == inputs, "its body must have {} inputs, but has {}", inputs, own_inputs);
  require(body.outputs.size() == outputs, "its body must have {} outputs, but has {}", outputs,
          body.outputs.size());
}

void bind_captures(Frame& body, const Run& run) {
  for (size_t back = 1; back <= run.node().captures; ++back) {
    body.bind(body.graph().inputs.size() - back, run.value(run.input_count() - back));
  }
}

std::byte* Storage::reserve(Frame& body, DType dtype, size_t count, size_t kept) {
  // Doubling what is kept bounds the copying.
  const size_t ample = count + kept;
  if (dtype == DType::string) {
    if (strings_.size() < count) {
      Tensor larger(dtype, {static_cast<int64_t>(ample)});
      copy_elements(dtype, strings_.bytes(), larger.bytes(), kept);
      strings_ = std::move(larger);
    }
    return strings_.bytes();
  }
  if (numbers_ == nullptr) numbers_ = &body.spare();
  if (kept > 0 && numbers_->capacity() < uint64_t{count} * size_of(dtype)) {
    Buffer larger(uint64_t{ample} * size_of(dtype));
    copy_elements(dtype, numbers_->data(), larger.data(), kept);
    *numbers_ = std::move(larger);
  }
  return numbers_->reserve(uint64_t{count} * size_of(dtype));
}

void Carried::start(size_t index, Value value) {
  if (index >= entries_.size()) entries_.resize(index + 1);
  entries_[index].current = std::move(value);
}

void Carried::bind(Frame& body, size_t first) {
  for (Entry& entry : entries_) {
    if (entry.current.kind() == Value::Kind::sequence) {
      body.bind(first++, std::move(entry.current));
    } else {
      body.bind(first++, entry.current);
    }
  }
}

void Carried::advance(Frame& body, size_t first) {
  parity_ ^= 1;
  for (Entry& entry : entries_) {
    const size_t output = first++;
    if (!body.output(output).is_tensor()) {
      entry.current = body.take_output(output);
      continue;
    }
    const Tensor& next = body.output(output).tensor();
    std::byte* storage = entry.storage[parity_].reserve(body, next.dtype(), next.size());
    copy_elements(next.dtype(), next.bytes(), storage, next.size());
    entry.current = Tensor::view(next.dtype(), next.shape(), storage);
  }
}

void Stack::push(Frame& body, const Tensor& item) {
  if (count_ == 0) {
    item_shape_ = item.shape();
    dtype_ = item.dtype();
  }
  require(item.shape() == item_shape_ && item.dtype() == dtype_,
          "a scan output changed from {}{} to {}{}", dtype_, item_shape_, item.dtype(),
          item.shape());
  const size_t used = count_ * item.size();
  items_ = storage_.reserve(body, dtype_, used + item.size(), used);
  copy_elements(dtype_, item.bytes(), items_ + used * size_of(dtype_), item.size());
  ++count_;
}

void Stack::pad_to(Frame& body, int64_t count) {
  if (count_ == 0 || count_ >= count) return;
  const Tensor zeros = Tensor::zeros(dtype_, item_shape_);
  while (count_ < count) push(body, zeros);
}

void Stack::expect(DType dtype, const Shape& item_shape) {
  if (count_ > 0) return;
  dtype_ = dtype;
  item_shape_ = item_shape;
}

Tensor Stack::view() const {
  Shape shape{count_};
  shape.append(item_shape_);
  return Tensor::view(dtype_, shape, count_ > 0 ? items_ : nullptr);
}

}  // namespace onnxrun
