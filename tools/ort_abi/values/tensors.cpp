// Making dense tensors, and reaching their numbers.

#include "table.hpp"
#include "values/type_info.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

Tensor view_of(void* data, size_t bytes, const Shape& shape, DType dtype) {
  require(dtype != DType::string, ORT_INVALID_ARGUMENT,
          "strings cannot lie in the caller's memory; use CreateTensorAsOrtValue");
  const size_t needed = packed_bytes(dtype, shape);
  if (needed > bytes) {
    fail(ORT_INVALID_ARGUMENT, "{}{} takes {} bytes, but the buffer has {}", name_of(dtype),
         to_string(shape), needed, bytes);
  }
  return Tensor::view(dtype, shape, data);
}

// The elements are the caller's to change, whatever the constness of the handle.
std::byte* data_of(const OrtValue& value) {
  return const_cast<std::byte*>(tensor_of(value).bytes());
}

void define_creation(OrtApi& api) {
  define<&OrtApi::CreateTensorAsOrtValue>(api, [](OrtAllocator& allocator, const int64_t* dims,
                                                  size_t rank, ONNXTensorElementDataType type,
                                                  OrtValue*& out) {
    out = new OrtValue{allocate_tensor(dtype_of(type), shape_of(dims, rank, ORT_FAIL), allocator),
                       info_of(allocator)};
  });
  define<&OrtApi::CreateTensorWithDataAsOrtValue>(
      api, [](const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* dims,
              size_t rank, ONNXTensorElementDataType type, OrtValue*& out) {
        out = new OrtValue{view_of(data, bytes, shape_of(dims, rank), dtype_of(type)), memory};
      });
  define<&OrtApi::CreateTensorWithDataAndDeleterAsOrtValue>(
      api, [](OrtAllocator& deleter, void* data, size_t bytes, const int64_t* dims, size_t rank,
              ONNXTensorElementDataType type, OrtValue*& out) {
        // The memory stays the caller's until the arguments are known to be right.
        const Tensor view = view_of(data, bytes, shape_of(dims, rank), dtype_of(type));
        auto value = std::make_unique<OrtValue>(OrtValue{.memory = info_of(deleter)});
        value->value = Tensor::view(view.dtype(), view.shape(), data,
                                    std::shared_ptr<void>(data, Deallocate{&deleter}));
        out = value.release();
      });
  api.ReleaseValue = destroy;
}

void define_access(OrtApi& api) {
  define<&OrtApi::IsTensor>(api,
                            [](const OrtValue& value, int& out) { out = value.value.is_tensor(); });
  define<&OrtApi::HasValue>(
      api, [](const OrtValue& value, int& out) { out = kind_of(value) != ONNX_TYPE_UNKNOWN; });
  define<&OrtApi::GetTensorMutableData>(api,
                                        [](OrtValue& value, void*& out) { out = data_of(value); });
  define<&OrtApi::GetTensorData>(
      api, [](const OrtValue& value, const void*& out) { out = data_of(value); });
  define<&OrtApi::GetTensorMemoryInfo>(api, [](const OrtValue& value, const OrtMemoryInfo*& out) {
    tensor_of(value);
    out = &value.memory;
  });
  define<&OrtApi::GetTensorSizeInBytes>(api, [](const OrtValue& value, size_t& out) {
    const Tensor& tensor = tensor_of(value, ORT_INVALID_ARGUMENT);
    require(tensor.dtype() != DType::string, ORT_INVALID_ARGUMENT, "strings have no fixed size");
    out = packed_bytes(tensor.dtype(), tensor.shape());
  });
  define<&OrtApi::TensorAt>(
      api, [](OrtValue& value, const int64_t* location, size_t rank, void*& out) {
        const Tensor& tensor = tensor_of(value);
        require(tensor.dtype() != DType::string && !is_packed(tensor.dtype()), ORT_INVALID_ARGUMENT,
                "an element of {} has no address", name_of(tensor.dtype()));
        require(rank == tensor.rank(), ORT_INVALID_ARGUMENT, "got {} indices for {} axes", rank,
                tensor.rank());
        const std::span indices = array_of(location, rank);
        size_t offset = 0;
        for (size_t axis = 0; axis < rank; ++axis) {
          const int64_t size = tensor.shape()[axis];
          require(indices[axis] >= 0 && indices[axis] < size, ORT_INVALID_ARGUMENT,
                  "axis {} has the size {}, and so no index {}", axis, size, indices[axis]);
          offset = offset * size + indices[axis];
        }
        out = data_of(value) + offset * size_of(tensor.dtype());
      });
}

}  // namespace

void define_tensors(OrtApi& api) {
  define_creation(api);
  define_access(api);
}

}  // namespace onnxrun::ort_abi
