// Sequences and maps.

#include <algorithm>
#include <map>

#include "table.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

Tensor element_at(const Tensor& tensor, size_t index) {
  return Tensor::view(tensor.dtype(), {}, tensor.bytes() + index * size_of(tensor.dtype()));
}

// Callers see a map in the order of its keys, with the first value of a key that repeats.
template <class Key>
Tensor in_key_order(const Tensor& keys, const Tensor& part, OrtAllocator& allocator) {
  std::map<Key, size_t> positions;
  for (const Key& key : keys.data<Key>()) positions.emplace(key, &key - keys.data<Key>().data());
  Tensor sorted = allocate_tensor(part.dtype(), {std::ssize(positions)}, allocator);
  size_t next = 0;
  for (const auto& [key, position] : positions) {
    copy_tensor(element_at(part, position), element_at(sorted, next++));
  }
  return sorted;
}

Tensor in_key_order(const Tensor& keys, const Tensor& part, OrtAllocator& allocator) {
  return keys.dtype() == DType::string ? in_key_order<std::string>(keys, part, allocator)
                                       : in_key_order<int64_t>(keys, part, allocator);
}

Value make_map(std::span<const OrtValue* const> parts) {
  require(parts.size() == 2, ORT_FAIL, "a map is made of 2 tensors, not {}", parts.size());
  const Tensor& keys = tensor_of(*parts[0]);
  const Tensor& values = tensor_of(*parts[1]);
  const bool keys_fit = keys.dtype() == DType::string || keys.dtype() == DType::int64;
  const std::array value_types{DType::string, DType::int64, DType::float32, DType::float64};
  if (!keys_fit || std::ranges::count(value_types, values.dtype()) == 0 || keys.rank() > 1 ||
      values.rank() > 1 || keys.size() != values.size()) {
    fail(ORT_FAIL, "the keys {} and the values {} make no map", describe(keys), describe(values));
  }
  return Value::map(in_key_order(keys, keys, cpu_allocator()),
                    in_key_order(keys, values, cpu_allocator()));
}

Value make_sequence(std::span<const OrtValue* const> parts) {
  std::vector<Value> items;
  for (const OrtValue* part : parts) {
    const Value& item = items.emplace_back(part->value);
    require(item.is_tensor() || item.kind() == Value::Kind::map, ORT_FAIL,
            "a sequence holds tensors or maps");
    if (item.kind() != items[0].kind() || item.dtype() != items[0].dtype()) {
      fail(ORT_FAIL, "a sequence cannot hold both {} and {}", describe(items[0]), describe(item));
    }
  }
  return Value::sequence(std::move(items));
}

size_t count_of(const Value& container) {
  if (container.kind() == Value::Kind::sequence) return container.items().size();
  require(container.kind() == Value::Kind::map, ORT_FAIL, "the value is no sequence or map");
  return 2;
}

Value part_of(const Value& container, int index, OrtAllocator& allocator) {
  const size_t count = count_of(container);
  require(index >= 0 && index < count, ORT_FAIL, "the value has {} parts, and so no index {}",
          count, index);
  if (container.kind() == Value::Kind::map) {
    const Tensor& keys = container.keys();
    return in_key_order(keys, index == 0 ? keys : container.values(), allocator);
  }
  const Value& item = container.items()[index];
  return item.is_tensor() ? clone_tensor(item.tensor(), allocator) : item;
}

}  // namespace

void define_containers(OrtApi& api) {
  define<&OrtApi::CreateValue>(
      api, [](const OrtValue* const* values, size_t count, ONNXType kind, OrtValue*& out) {
        require(count > 0, ORT_FAIL, "there must be at least one value");
        require(kind == ONNX_TYPE_MAP || kind == ONNX_TYPE_SEQUENCE, ORT_FAIL,
                "only a sequence or a map is made of other values");
        const std::span parts = array_of(values, count);
        for (const OrtValue* part : parts) reachable(*non_null(part, "a part"), "a part");
        out = new OrtValue{kind == ONNX_TYPE_MAP ? make_map(parts) : make_sequence(parts)};
      });
  define<&OrtApi::GetValueCount>(
      api, [](const OrtValue& container, size_t& out) { out = count_of(container.value); });
  define<&OrtApi::GetValue>(
      api, [](const OrtValue& container, int index, OrtAllocator& allocator, OrtValue*& out) {
        out = new OrtValue{part_of(container.value, index, allocator), info_of(allocator)};
      });
}

}  // namespace onnxrun::ort_abi
