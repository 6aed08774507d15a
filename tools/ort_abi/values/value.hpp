#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string_view>

#include "onnxrun/value.hpp"
#include "values/memory.hpp"

namespace onnxrun::ort_abi {

struct SparseTensor {
  DType dtype;
  Shape dense_shape;
  /// Null if the values and indices are the caller's.
  OrtAllocator* allocator = nullptr;
  OrtSparseFormat format = ORT_SPARSE_UNDEFINED;
  Tensor values;
  /// Those of COO and block-sparse tensors, or CSR's inner ones.
  Tensor indices;
  Tensor outer_indices;
};

}  // namespace onnxrun::ort_abi

/// Copies share their elements.
struct OrtValue {
  /// Elements of 2 and 4 bits are packed here, as callers expect them, whereas the runtime gives
  /// each a byte. So this goes to and from the runtime through unpack() and pack().
  onnxrun::Value value;
  OrtMemoryInfo memory;
  /// If this is set, `value` is empty.
  std::shared_ptr<onnxrun::ort_abi::SparseTensor> sparse;
  /// Whether a run may put a result of another shape in its place.
  bool replaceable = false;
};

namespace onnxrun::ort_abi {

ONNXType kind_of(const OrtValue& value);

/// Fails with `code` if the value is no dense tensor. ONNX Runtime's code varies with the function.
const Tensor& tensor_of(const OrtValue& value, OrtErrorCode code = ORT_RUNTIME_EXCEPTION);
/// Fails unless the elements are there for the CPU to read. `subject` names the value.
const Value& reachable(const OrtValue& value, std::string_view subject);

/// Fails for a negative size, with `code`.
Shape shape_of(const int64_t* dims, size_t rank, OrtErrorCode code = ORT_INVALID_ARGUMENT);

inline bool is_packed(DType dtype) { return dtype != DType::string && bits_of(dtype) < 8; }
void pack(Value& value);
void unpack(Value& value);
/// The bytes that so many elements take in an OrtValue.
size_t packed_bytes(DType dtype, const Shape& shape);

/// Numbers lie in the allocator's memory, and start uninitialised.
Tensor allocate_tensor(DType dtype, const Shape& shape, OrtAllocator& allocator);
/// Between the tensors of two OrtValues. Fails unless they have the same type and shape.
void copy_tensor(const Tensor& source, Tensor target);
Tensor clone_tensor(const Tensor& source, OrtAllocator& allocator);

}  // namespace onnxrun::ort_abi
