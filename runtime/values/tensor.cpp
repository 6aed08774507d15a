#include "onnxrun/tensor.hpp"

#include <cstring>

#include "runtime/base/buffer.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

struct Strings {
  explicit Strings(size_t count) : elements(memory.reserve<std::string>(count), count) {
    std::uninitialized_default_construct(elements.begin(), elements.end());
  }
  Strings(const Strings&) = delete;
  Strings& operator=(const Strings&) = delete;
  ~Strings() { std::destroy(elements.begin(), elements.end()); }

  Buffer memory{0};
  std::span<std::string> elements;
};

// Holds a scalar or a list of dimensions in the same allocation as its reference count.
struct alignas(16) Small {
  std::byte bytes[48];
};

}  // namespace

Tensor::Tensor(DType dtype, const Shape& shape)
    : size_(element_count(dtype, shape)), dtype_(dtype), shape_(shape) {
  if (dtype == DType::string) {
    auto strings = std::make_shared<Strings>(size_);
    data_ = strings->elements.data();
    owner_ = std::move(strings);
  } else if (byte_size() <= sizeof(Small)) {
    auto small = std::make_shared<Small>();
    data_ = small->bytes;
    owner_ = std::move(small);
  } else {
    auto buffer = std::make_shared<Buffer>(byte_size());
    data_ = buffer->data();
    owner_ = std::move(buffer);
  }
}

Tensor::Tensor(const Tensor& other) = default;
Tensor::Tensor(Tensor&& other) noexcept = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor& Tensor::operator=(Tensor&& other) noexcept = default;
Tensor::~Tensor() = default;

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (dtype != DType::string) std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::view(DType dtype, const Shape& shape, const void* data,
                    std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.data_ = const_cast<void*>(data);
  tensor.size_ = element_count(dtype, shape);
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::clone() const {
  if (dtype_ == DType::undefined) return {};
  Tensor copy(dtype_, shape_);
  copy_elements(dtype_, data_, copy.data_, size_);
  return copy;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  check_count(size_, shape);
  return view(dtype_, shape, data_, owner_);
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return clone();
  Tensor converted(dtype, shape_);
  convert(dtype_, data_, dtype, converted.data_, size_);
  return converted;
}

void Tensor::check_count(size_t count, const Shape& shape) {
  require(count == shape.elements(), "{} elements do not make a tensor of shape {}", count, shape);
}

void Tensor::check_dtype(DType wanted) const {
  require(dtype_ == wanted, "the tensor holds {}, not {}", dtype_, wanted);
}

std::string describe(const Tensor& tensor) {
  return std::string(name_of(tensor.dtype())) + to_string(tensor.shape());
}

}  // namespace onnxrun
