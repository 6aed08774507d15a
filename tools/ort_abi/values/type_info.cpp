#include "values/type_info.hpp"

#include <algorithm>
#include <array>

#include "table.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

// ONNX Runtime numbers the element types as ONNX does up to float4e2m1, and then has these.
constexpr int kFirstRenumbered = static_cast<int>(DType::float4e2m1) + 1;
constexpr std::array kRenumbered{DType::uint2, DType::int2, DType::float8e8m0};

ValueType tensor_type(DType dtype) { return {.kind = ValueType::Kind::tensor, .dtype = dtype}; }

// Of a sequence or a map, whose tensors' shapes are left open.
ValueType container_type(const Value& value) {
  if (value.kind() == Value::Kind::map) {
    return {.kind = ValueType::Kind::map,
            .dtype = value.keys().dtype(),
            .element = {tensor_type(value.values().dtype())}};
  }
  const bool of_tensors = value.items().empty() || value.items()[0].is_tensor();
  return {.kind = ValueType::Kind::sequence,
          .element = {of_tensors ? tensor_type(value.dtype()) : container_type(value.items()[0])}};
}

struct Described {
  DType dtype;
  const Shape& shape;
};

Described dense_form(const OrtValue& value) {
  if (value.sparse) return {value.sparse->dtype, value.sparse->dense_shape};
  const Tensor& tensor = tensor_of(value, ORT_FAIL);
  return {tensor.dtype(), tensor.shape()};
}

OrtTensorTypeAndShapeInfo tensor_info(const OrtValue& value) {
  const auto [dtype, shape] = dense_form(value);
  return ort_abi::tensor_info(dtype, shape);
}

void define_types_of_values(OrtApi& api) {
  define<&OrtApi::GetValueType>(api,
                                [](const OrtValue& value, ONNXType& out) { out = kind_of(value); });
  define<&OrtApi::GetTypeInfo>(api, [](const OrtValue& value, OrtTypeInfo*& out) {
    const ONNXType kind = kind_of(value);
    if (kind == ONNX_TYPE_UNKNOWN) {
      out = nullptr;
    } else if (kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP) {
      out = new OrtTypeInfo(type_info(container_type(value.value)));
    } else {
      out = new OrtTypeInfo{kind, tensor_info(value)};
    }
  });
  define<&OrtApi::GetTensorTypeAndShape>(
      api, [](const OrtValue& value, OrtTensorTypeAndShapeInfo*& out) {
        out = new OrtTensorTypeAndShapeInfo(tensor_info(value));
      });
  define<&OrtApi::GetTensorElementTypeAndShapeDataReference>(
      api, [](const OrtValue& value, ONNXTensorElementDataType& element_type, const int64_t*& dims,
              size_t& rank) {
        const auto [dtype, shape] = dense_form(value);
        element_type = element_type_of(dtype);
        dims = shape.empty() ? nullptr : shape.begin();
        rank = shape.size();
      });
}

void define_tensor_info(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  define<&OrtApi::CreateTensorTypeAndShapeInfo>(api, [](Info*& out) { out = new Info; });
  api.ReleaseTensorTypeAndShapeInfo = destroy;
  define<&OrtApi::SetTensorElementType>(
      api, [](Info& info, ONNXTensorElementDataType type) { info.element_type = type; });
  define<&OrtApi::SetDimensions>(api, [](Info& info, const int64_t* dims, size_t rank) {
    const std::span given = array_of(dims, rank);
    require(std::ranges::all_of(given, [](int64_t size) { return size >= -1; }),
            ORT_INVALID_ARGUMENT, "a size must be -1 or more");
    info.has_shape = true;
    info.dims.assign(given.begin(), given.end());
    info.names.resize(std::max(rank, info.names.size()));
    info.dims.resize(info.names.size(), -1);
  });
  define<&OrtApi::SetSymbolicDimensions>(api, [](Info& info, const char** names, size_t rank) {
    std::vector<std::string> given;
    for (const char* name : array_of(names, rank)) given.emplace_back(non_null(name, "a name"));
    info.has_shape = true;
    info.dims.resize(std::max(rank, info.dims.size()), -1);
    info.names = std::move(given);
    info.names.resize(info.dims.size());
  });

  define<&OrtApi::GetTensorElementType>(
      api, [](const Info& info, ONNXTensorElementDataType& out) { out = info.element_type; });
  define<&OrtApi::TensorTypeAndShape_HasShape>(api,
                                               [](const Info& info) { return info.has_shape; });
  define<&OrtApi::GetDimensionsCount>(
      api, [](const Info& info, size_t& out) { out = info.dims.size(); });
  define<&OrtApi::GetDimensions>(api, [](const Info& info, int64_t* dims, size_t room) {
    const std::span out = array_of(dims, std::min(room, info.dims.size()));
    std::copy_n(info.dims.begin(), out.size(), out.begin());
  });
  define<&OrtApi::GetSymbolicDimensions>(
      api, [](const Info& info, const char** names, size_t room) {
        const std::span out = array_of(names, std::min(room, info.names.size()));
        for (size_t axis = 0; axis < out.size(); ++axis) out[axis] = info.names[axis].c_str();
      });
  define<&OrtApi::GetTensorShapeElementCount>(api, [](const Info& info, size_t& out) {
    // The header promises -1 for a free axis, but ONNX Runtime fails.
    out = shape_of(info.dims.data(), info.dims.size(), ORT_FAIL).elements();
  });
}

void define_nested_info(OrtApi& api) {
  using Type = const OrtTypeInfo&;
  api.ReleaseTypeInfo = destroy;
  api.ReleaseSequenceTypeInfo = keep;
  api.ReleaseMapTypeInfo = keep;
  define<&OrtApi::GetOnnxTypeFromTypeInfo>(api, [](Type type, ONNXType& out) { out = type.kind; });
  // A Model does not keep denotations.
  define<&OrtApi::GetDenotationFromTypeInfo>(api, [](Type, const char*& text, size_t& length) {
    text = "";
    length = 0;
  });

  define<&OrtApi::CastTypeInfoToTensorInfo>(
      api, [](Type type, const OrtTensorTypeAndShapeInfo*& out) {
        const bool fits = type.kind == ONNX_TYPE_TENSOR || type.kind == ONNX_TYPE_SPARSETENSOR;
        out = fits ? &type.tensor : nullptr;
      });
  define<&OrtApi::CastTypeInfoToSequenceTypeInfo>(
      api, [](Type type, const OrtSequenceTypeInfo*& out) {
        out = type.kind == ONNX_TYPE_SEQUENCE ? &type.sequence : nullptr;
      });
  define<&OrtApi::CastTypeInfoToOptionalTypeInfo>(
      api, [](Type type, const OrtOptionalTypeInfo*& out) {
        out = type.kind == ONNX_TYPE_OPTIONAL ? &type.optional : nullptr;
      });
  define<&OrtApi::CastTypeInfoToMapTypeInfo>(api, [](Type type, const OrtMapTypeInfo*& out) {
    out = type.kind == ONNX_TYPE_MAP ? &type.map : nullptr;
  });

  define<&OrtApi::GetSequenceElementType>(
      api, [](const OrtSequenceTypeInfo& sequence, OrtTypeInfo*& out) {
        out = new OrtTypeInfo(*sequence.element);
      });
  define<&OrtApi::GetOptionalContainedTypeInfo>(
      api, [](const OrtOptionalTypeInfo& optional, OrtTypeInfo*& out) {
        out = new OrtTypeInfo(*optional.element);
      });
  define<&OrtApi::GetMapKeyType>(
      api, [](const OrtMapTypeInfo& map, ONNXTensorElementDataType& out) { out = map.key_type; });
  define<&OrtApi::GetMapValueType>(api, [](const OrtMapTypeInfo& map, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(*map.element);
  });
}

}  // namespace

ONNXTensorElementDataType element_type_of(DType dtype) {
  int number = static_cast<int>(dtype);
  if (number >= kFirstRenumbered) {
    const auto found = std::ranges::find(kRenumbered, dtype);
    number = found == kRenumbered.end() ? 0 : kFirstRenumbered + (found - kRenumbered.begin());
  }
  return static_cast<ONNXTensorElementDataType>(number);
}

DType dtype_of(ONNXTensorElementDataType element_type) {
  const int number = element_type;
  require(number > 0 && number < kFirstRenumbered + std::ssize(kRenumbered), ORT_NOT_IMPLEMENTED,
          "{} is not an element type", number);
  return number < kFirstRenumbered ? static_cast<DType>(number)
                                   : kRenumbered[number - kFirstRenumbered];
}

OrtTensorTypeAndShapeInfo tensor_info(DType dtype, const Shape& shape) {
  return {element_type_of(dtype), true, std::vector(shape.begin(), shape.end()),
          std::vector<std::string>(shape.size())};
}

OrtTypeInfo type_info(const ValueType& type) {
  const auto element = [&] {
    return std::make_shared<OrtTypeInfo>(type.element.empty() ? OrtTypeInfo()
                                                              : type_info(type.element[0]));
  };
  switch (type.kind) {
    case ValueType::Kind::unknown: return {};
    case ValueType::Kind::sequence: return {.kind = ONNX_TYPE_SEQUENCE, .sequence = {element()}};
    case ValueType::Kind::optional: return {.kind = ONNX_TYPE_OPTIONAL, .optional = {element()}};
    case ValueType::Kind::map:
      return {.kind = ONNX_TYPE_MAP, .map = {element_type_of(type.dtype), element()}};
    case ValueType::Kind::tensor: break;
  }
  OrtTypeInfo info{ONNX_TYPE_TENSOR, {element_type_of(type.dtype), type.shape.has_value()}};
  if (!type.shape) return info;
  for (const Dimension& dim : *type.shape) {
    info.tensor.dims.push_back(std::max<int64_t>(dim.size, -1));
    info.tensor.names.push_back(dim.name);
  }
  return info;
}

void define_type_info(OrtApi& api) {
  define_types_of_values(api);
  define_tensor_info(api);
  define_nested_info(api);
}

}  // namespace onnxrun::ort_abi
