#include "runtime/base/fork.hpp"
#include "runtime/c_api/boundary.hpp"

using namespace onnxrun;

namespace {

DType checked_dtype(onnxrun_dtype dtype) {
  require(dtype > 0 && dtype < kDTypeCount, ErrorCode::invalid_argument,
          "{} is not an element type", dtype);
  return static_cast<DType>(dtype);
}

Shape checked_shape(const int64_t* shape, size_t rank) {
  return rank == 0 ? Shape() : Shape(std::span(non_null(shape, "shape"), rank));
}

// A value of another kind reads as a tensor without a type or elements.
const Tensor& tensor_in(const onnxrun_value* handle) {
  if (handle != nullptr && handle->value.is_tensor()) return handle->value.tensor();
  return computed_once([] { return Tensor(); });
}

}  // namespace

onnxrun_status onnxrun_tensor_view(onnxrun_dtype dtype, const int64_t* shape, size_t rank,
                                   const void* data, size_t byte_size, onnxrun_value** tensor) {
  return hand_out(tensor, [&] {
    require(dtype != ONNXRUN_STRING, ErrorCode::invalid_argument,
            "strings cannot be viewed; use onnxrun_tensor_create");
    if (byte_size > 0) non_null(data, "data");
    Tensor view = Tensor::view(checked_dtype(dtype), checked_shape(shape, rank), data);
    const size_t width = size_of(view.dtype());
    require(byte_size % width == 0 && byte_size / width == view.size(), ErrorCode::invalid_argument,
            "{} bytes do not make a {}", byte_size, describe(view));
    return view;
  });
}

onnxrun_status onnxrun_tensor_create(onnxrun_dtype dtype, const int64_t* shape, size_t rank,
                                     onnxrun_value** tensor) {
  return hand_out(tensor,
                  [&] { return Tensor::zeros(checked_dtype(dtype), checked_shape(shape, rank)); });
}

onnxrun_status onnxrun_tensor_set_string(onnxrun_value* tensor, size_t index, const char* text,
                                         size_t length) {
  return guarded([&] {
    const auto strings = non_null(tensor, "tensor")->value.tensor().data<std::string>();
    require(index < strings.size(), ErrorCode::invalid_argument, "index {} is beyond {} strings",
            index, strings.size());
    strings[index].assign(non_null(text, "text"), length);
  });
}

onnxrun_status onnxrun_sequence_create(onnxrun_dtype dtype, onnxrun_value* const* items,
                                       size_t count, onnxrun_value** sequence) {
  return hand_out(sequence, [&] {
    const DType element = checked_dtype(dtype);
    std::vector<Value> values(count);
    for (size_t i = 0; i < count; ++i) {
      values[i] = non_null(non_null(items, "items")[i], "an item")->value;
      require(!values[i].is_tensor() || values[i].dtype() == element, ErrorCode::invalid_argument,
              "item {} is {}, not {}", i, values[i].dtype(), element);
    }
    return Value::sequence(std::move(values), element);
  });
}

onnxrun_status onnxrun_map_create(const onnxrun_value* keys, const onnxrun_value* values,
                                  onnxrun_value** map) {
  return hand_out(map, [&] {
    return Value::map(non_null(keys, "keys")->value.tensor(),
                      non_null(values, "values")->value.tensor());
  });
}

void onnxrun_value_free(onnxrun_value* value) { delete value; }

onnxrun_kind onnxrun_value_kind(const onnxrun_value* value) {
  static_assert(static_cast<int>(Value::Kind::map) == ONNXRUN_MAP);
  return value == nullptr ? ONNXRUN_NONE : static_cast<onnxrun_kind>(value->value.kind());
}

size_t onnxrun_value_size(const onnxrun_value* value) {
  switch (onnxrun_value_kind(value)) {
    case ONNXRUN_SEQUENCE: return value->value.items().size();
    case ONNXRUN_MAP: return value->value.keys().size();
    default: return tensor_in(value).size();
  }
}

onnxrun_dtype onnxrun_tensor_dtype(const onnxrun_value* tensor) {
  return static_cast<onnxrun_dtype>(tensor_in(tensor).dtype());
}

size_t onnxrun_tensor_rank(const onnxrun_value* tensor) { return tensor_in(tensor).rank(); }

const int64_t* onnxrun_tensor_shape(const onnxrun_value* tensor) {
  return onnxrun_value_kind(tensor) == ONNXRUN_TENSOR ? tensor->value.shape().begin() : nullptr;
}

void* onnxrun_tensor_data(onnxrun_value* tensor, onnxrun_dtype dtype) {
  const bool fits = dtype != 0 && dtype != ONNXRUN_STRING && dtype == onnxrun_tensor_dtype(tensor);
  return fits ? tensor->value.tensor().bytes() : nullptr;
}

const char* onnxrun_tensor_string(const onnxrun_value* tensor, size_t index, size_t* length) {
  const Tensor& strings = tensor_in(tensor);
  const bool exists = strings.dtype() == DType::string && index < strings.size();
  if (length != nullptr) *length = exists ? strings.data<std::string>()[index].size() : 0;
  return exists ? strings.data<std::string>()[index].c_str() : nullptr;
}

onnxrun_status onnxrun_sequence_item(const onnxrun_value* sequence, size_t index,
                                     onnxrun_value** item) {
  return hand_out(item, [&] {
    const std::span<const Value> items = non_null(sequence, "sequence")->value.items();
    require(index < items.size(), ErrorCode::invalid_argument, "index {} is beyond {} items", index,
            items.size());
    return items[index].clone();
  });
}

onnxrun_status onnxrun_map_keys(const onnxrun_value* map, onnxrun_value** keys) {
  return hand_out(keys, [&] { return non_null(map, "map")->value.keys().clone(); });
}

onnxrun_status onnxrun_map_values(const onnxrun_value* map, onnxrun_value** values) {
  return hand_out(values, [&] { return non_null(map, "map")->value.values().clone(); });
}
