#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "onnxrun/value.hpp"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  /// False if even the rank is unknown.
  bool has_shape = false;
  /// -1 for a free axis.
  std::vector<int64_t> dims;
  /// One for each axis.
  std::vector<std::string> names;
};

struct OrtSequenceTypeInfo {
  std::shared_ptr<const OrtTypeInfo> element;
};

struct OrtOptionalTypeInfo {
  std::shared_ptr<const OrtTypeInfo> element;
};

struct OrtMapTypeInfo {
  ONNXTensorElementDataType key_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::shared_ptr<const OrtTypeInfo> element;
};

/// Only the member that `kind` names means anything.
struct OrtTypeInfo {
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  OrtTensorTypeAndShapeInfo tensor;
  OrtSequenceTypeInfo sequence;
  OrtOptionalTypeInfo optional;
  OrtMapTypeInfo map;
};

namespace onnxrun::ort_abi {

ONNXTensorElementDataType element_type_of(DType dtype);
/// Throws for a number that is no element type.
DType dtype_of(ONNXTensorElementDataType element_type);

OrtTensorTypeAndShapeInfo tensor_info(DType dtype, const Shape& shape);
OrtTypeInfo type_info(const ValueType& type);

}  // namespace onnxrun::ort_abi
