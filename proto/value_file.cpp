// Reads and writes the .pb files that hold one value each.

#include <limits>

#include "proto/tensor_codec.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/fork.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

using Kind = ValueType::Kind;

const ValueType& element_of(const ValueType& type) {
  const ValueType& unknown = computed_once([] { return ValueType(); });
  return type.element.empty() ? unknown : type.element[0];
}

class ValueReader {
 public:
  template <class Message>
  NamedValue parse(Bytes bytes, const ValueType& type, const char* message_name) {
    const Message* message = wire_.parse<Message>(bytes);
    require(message != nullptr, "it is not an ONNX {}, or is truncated", message_name);
    return {message->name(), read(*message, type)};
  }

 private:
  Value read(const pb::TensorProto& tensor, const ValueType& /*type*/) {
    return tensors_.copy(tensor);
  }

  Value read(const pb::SequenceProto& sequence, const ValueType& type) {
    const ValueType& element = element_of(type);
    std::vector<Value> items;
    const auto add = [&](const auto& field) {
      for (const auto& item : field) items.push_back(read(item, element));
    };
    add(sequence.tensor_values());
    add(sequence.sequence_values());
    add(sequence.map_values());
    add(sequence.optional_values());
    const bool needs_dtype = items.empty() && element.kind == Kind::tensor;
    return Value::sequence(std::move(items), needs_dtype ? element.dtype : DType::undefined);
  }

  Value read(const pb::OptionalProto& optional, const ValueType& type) {
    if (optional.has_tensor_value()) return read(optional.tensor_value(), element_of(type));
    if (optional.has_sequence_value()) return read(optional.sequence_value(), element_of(type));
    if (optional.has_map_value()) return read(optional.map_value(), element_of(type));
    return {};
  }

  Value read(const pb::MapProto& map, const ValueType& type) {
    const int64_t count = map.values().tensor_values_size();
    Tensor keys(DType::string, {map.string_keys_size()});
    std::ranges::copy(map.string_keys(), keys.data<std::string>().begin());
    if (map.key_type() != pb::TensorProto::STRING) {
      keys = Tensor::view(DType::int64, {map.keys_size()}, map.keys().data())
                 .cast(decode_dtype(map.key_type()));
    }
    const DType dtype = count > 0 ? decode_dtype(map.values().tensor_values(0).data_type())
                                  : element_of(type).dtype;
    Tensor values(dtype, {count});
    for (int i = 0; i < count; ++i) {
      const Tensor value = tensors_.copy(map.values().tensor_values(i));
      require(value.size() == 1 && value.dtype() == dtype,
              "a map's values must each be one {}, but one is {}", dtype, describe(value));
      copy_elements(dtype, value.bytes(), values.bytes() + i * size_of(dtype), 1);
    }
    return Value::map(keys, values);
  }

  Wire wire_;
  TensorDecoder tensors_{wire_, nullptr, {}};
};

Kind kind_of(const Value& value, const ValueType& type) {
  if (type.kind == Kind::optional || !value.has_value()) return Kind::optional;
  if (value.is_tensor()) return Kind::tensor;
  return value.kind() == Value::Kind::map ? Kind::map : Kind::sequence;
}

// SequenceProto and OptionalProto number their kinds alike, and put kind N in field N + 2.
pb::SequenceProto::DataType code_of(Kind kind) {
  switch (kind) {
    case Kind::tensor: return pb::SequenceProto::TENSOR;
    case Kind::sequence: return pb::SequenceProto::SEQUENCE;
    case Kind::map: return pb::SequenceProto::MAP;
    case Kind::optional: return pb::SequenceProto::OPTIONAL;
    default: return pb::SequenceProto::UNDEFINED;
  }
}

std::string encode(const Value& value, const ValueType& type, const std::string& name);

void append_nested(int field, const std::string& nested, std::string& message) {
  append_field_header(field, nested.size(), message);
  message += nested;
}

std::string encode_items(std::span<const Value> items, const ValueType& element,
                         const std::string& name) {
  const auto code = code_of(items.empty() ? element.kind : kind_of(items[0], element));
  pb::SequenceProto head;
  head.set_name(name);
  head.set_elem_type(code);
  std::string message = head.SerializeAsString();
  for (const Value& item : items) append_nested(code + 2, encode(item, element, ""), message);
  return message;
}

std::string encode_map(const Value& map, const std::string& name) {
  pb::MapProto head;
  head.set_name(name);
  head.set_key_type(static_cast<int>(map.keys().dtype()));
  if (map.keys().dtype() == DType::string) {
    for (const std::string& key : map.keys().data<std::string>()) head.add_string_keys(key);
  } else {
    for (const int64_t key : to_integers(map.keys())) head.add_keys(key);
  }
  const Tensor& values = map.values();
  std::vector<Value> scalars(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    scalars[i] = Tensor::view(values.dtype(), {}, values.bytes() + i * size_of(values.dtype()));
  }
  std::string message = head.SerializeAsString();
  append_nested(pb::MapProto::kValuesFieldNumber, encode_items(scalars, {Kind::tensor}, ""),
                message);
  return message;
}

std::string encode(const Value& value, const ValueType& type, const std::string& name) {
  std::string message;
  switch (kind_of(value, type)) {
    case Kind::tensor: encode_tensor(value.tensor(), name, message); return message;
    case Kind::map: return encode_map(value, name);
    case Kind::sequence: return encode_items(value.items(), element_of(type), name);
    default:
      if (!value.has_value()) return encode_items({}, {}, name);
      return encode_items({&value, 1}, element_of(type), name);
  }
}

}  // namespace

NamedValue parse_value(std::span<const std::byte> bytes, const ValueType& type) {
  ValueReader reader;
  switch (type.kind) {
    case Kind::sequence: return reader.parse<pb::SequenceProto>(bytes, type, "SequenceProto");
    case Kind::map: return reader.parse<pb::MapProto>(bytes, type, "MapProto");
    case Kind::optional: return reader.parse<pb::OptionalProto>(bytes, type, "OptionalProto");
    default: return reader.parse<pb::TensorProto>(bytes, type, "TensorProto");
  }
}

std::string serialize_value(const NamedValue& value, const ValueType& type) {
  std::string message = encode(value.value, type, value.name);
  require(message.size() <= std::numeric_limits<int>::max(),
          "\"{}\" exceeds the 2 GB that a .pb file can hold", value.name);
  return message;
}

}  // namespace onnxrun
