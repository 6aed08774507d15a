#include "values/value.hpp"

#include <algorithm>
#include <cstring>

#include "status.hpp"

namespace onnxrun::ort_abi {
namespace {

// The first element is in the lowest bits of the first byte.
Tensor pack_tensor(const Tensor& tensor) {
  const size_t bits = bits_of(tensor.dtype());
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  const auto bytes = std::make_shared<std::byte[]>(packed_bytes(tensor.dtype(), tensor.shape()));
  for (size_t i = 0; i < tensor.size(); ++i) {
    bytes[i * bits / 8] |= (tensor.bytes()[i] & mask) << (i * bits % 8);
  }
  return Tensor::view(tensor.dtype(), tensor.shape(), bytes.get(), bytes);
}

Tensor unpack_tensor(const Tensor& tensor) {
  const size_t bits = bits_of(tensor.dtype());
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  Tensor result(tensor.dtype(), tensor.shape());
  for (size_t i = 0; i < tensor.size(); ++i) {
    result.bytes()[i] = tensor.bytes()[i * bits / 8] >> (i * bits % 8) & mask;
  }
  return result;
}

void convert_packed(Value& value, Tensor (*convert)(const Tensor&)) {
  if (!is_packed(value.dtype())) return;
  require(8 % bits_of(value.dtype()) == 0, ORT_NOT_IMPLEMENTED,
          "ONNX Runtime's ABI has no type for {}", name_of(value.dtype()));
  if (value.is_tensor()) {
    value = convert(value.tensor());
  } else {
    for (Value& item : value.edit_items()) convert_packed(item, convert);
  }
}

}  // namespace

ONNXType kind_of(const OrtValue& value) {
  switch (value.value.kind()) {
    case Value::Kind::tensor: return ONNX_TYPE_TENSOR;
    case Value::Kind::sequence: return ONNX_TYPE_SEQUENCE;
    case Value::Kind::map: return ONNX_TYPE_MAP;
    default: return value.sparse ? ONNX_TYPE_SPARSETENSOR : ONNX_TYPE_UNKNOWN;
  }
}

const Tensor& tensor_of(const OrtValue& value, OrtErrorCode code) {
  if (value.value.is_tensor()) return value.value.tensor();
  fail(code, "expected a tensor, but got {}",
       value.sparse ? "a sparse one" : describe(value.value));
}

const Value& reachable(const OrtValue& value, std::string_view subject) {
  require(value.sparse == nullptr, ORT_INVALID_ARGUMENT, "\"{}\" is a sparse tensor", subject);
  require(value.memory.is_accessible(), ORT_FAIL,
          "\"{}\" is in the memory \"{}\", which onnxrun cannot reach", subject, value.memory.name);
  const Tensor* tensor = value.value.is_tensor() ? &value.value.tensor() : nullptr;
  require(tensor == nullptr || tensor->size() == 0 || tensor->bytes() != nullptr,
          ORT_INVALID_ARGUMENT, "the buffer of \"{}\" is NULL", subject);
  return value.value;
}

Shape shape_of(const int64_t* dims, size_t rank, OrtErrorCode code) {
  const Shape shape(array_of(dims, rank));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(code, "the shape {} has a negative size", to_string(shape));
  }
  return shape;
}

void pack(Value& value) { convert_packed(value, pack_tensor); }
void unpack(Value& value) { convert_packed(value, unpack_tensor); }

size_t packed_bytes(DType dtype, const Shape& shape) {
  const size_t count = shape.elements();
  if (is_packed(dtype)) {
    const size_t per_byte = 8 / bits_of(dtype);
    return (count + per_byte - 1) / per_byte;
  }
  require(count <= PTRDIFF_MAX / size_of(dtype), ORT_FAIL, "{} elements of {} are too many", count,
          name_of(dtype));
  return count * size_of(dtype);
}

Tensor allocate_tensor(DType dtype, const Shape& shape, OrtAllocator& allocator) {
  if (dtype == DType::string) return {dtype, shape};
  Allocated<std::byte> memory = allocate<std::byte>(allocator, packed_bytes(dtype, shape));
  const std::byte* data = memory.get();
  return Tensor::view(dtype, shape, data, std::move(memory));
}

void copy_tensor(const Tensor& source, Tensor target) {
  if (source.dtype() != target.dtype() || source.shape() != target.shape()) {
    fail(ORT_INVALID_ARGUMENT, "the result is {}, but the tensor given for it is {}",
         describe(source), describe(target));
  }
  if (source.bytes() == target.bytes() || source.size() == 0) return;
  if (source.dtype() == DType::string) {
    std::ranges::copy(source.data<std::string>(), target.data<std::string>().begin());
  } else {
    std::memmove(target.bytes(), source.bytes(), packed_bytes(source.dtype(), source.shape()));
  }
}

Tensor clone_tensor(const Tensor& source, OrtAllocator& allocator) {
  Tensor copy = allocate_tensor(source.dtype(), source.shape(), allocator);
  copy_tensor(source, copy);
  return copy;
}

}  // namespace onnxrun::ort_abi
