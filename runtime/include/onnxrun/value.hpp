#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// What flows through a graph: a tensor, a sequence, a map or nothing. An ONNX optional is its
/// element when it has one, and nothing otherwise.
class ONNXRUN_API Value {
 public:
  enum class Kind : uint8_t { none, tensor, sequence, map };

  Value();
  Value(Tensor tensor);  // NOLINT(google-explicit-constructor): a tensor is a value
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// `dtype` is the element type of the tensors in it, which an empty sequence cannot show.
  static Value sequence(std::vector<Value> items, DType dtype = DType::undefined);
  /// A map from keys[i] to values[i]; both have rank 1.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  bool has_value() const { return kind_ != Kind::none; }
  bool is_tensor() const { return kind_ == Kind::tensor; }
  /// The element type of a tensor, or of the tensors in a sequence.
  DType dtype() const { return tensor_.dtype(); }

  // Each of these throws when the value is of another kind.
  const Tensor& tensor() const {
    if (!is_tensor()) wrong_kind(Kind::tensor);
    return tensor_;
  }
  Tensor& tensor() {
    if (!is_tensor()) wrong_kind(Kind::tensor);
    return tensor_;
  }
  const Shape& shape() const { return tensor().shape(); }
  template <class T>
  std::span<const T> data() const {
    return tensor().data<T>();
  }
  std::span<const Value> items() const;
  /// The items, for changing. They are copied first if another value shares them.
  std::vector<Value>& edit_items();
  const Tensor& keys() const;
  const Tensor& values() const;

  /// A copy that shares no memory with this value.
  Value clone() const;

 private:
  friend class Frame;
  [[noreturn]] void wrong_kind(Kind wanted) const;

  Kind kind_ = Kind::none;
  Tensor tensor_;
  std::shared_ptr<std::vector<Value>> items_;
};

/// One axis of a declared shape. A free axis has a negative size, and may have a name.
struct Dimension {
  int64_t size = -1;
  std::string name;
};

/// A type as a model declares it.
struct ValueType {
  enum class Kind : uint8_t { unknown, tensor, sequence, map, optional };

  Kind kind = Kind::unknown;
  /// A tensor's element type, or a map's key type.
  DType dtype = DType::undefined;
  /// Absent when the model leaves even the rank open.
  std::optional<std::vector<Dimension>> shape;
  /// One entry: what a sequence or an optional holds, or what a map leads to.
  std::vector<ValueType> element;
};

/// For example "float32[2,3]" or "sequence of 4 int64 tensors".
ONNXRUN_API std::string describe(const Value& value);
/// For example "float32[batch,3]" or "sequence<map<int64,float32>>".
ONNXRUN_API std::string describe(const ValueType& type);

struct NamedValue {
  std::string name;
  Value value;
};

/// Parses a .pb file's bytes. The file does not say which message it holds, so `type` does.
ONNXRUN_API NamedValue parse_value(std::span<const std::byte> bytes, const ValueType& type);
/// The bytes of a .pb file: a TensorProto, SequenceProto, MapProto or OptionalProto.
ONNXRUN_API std::string serialize_value(const NamedValue& value, const ValueType& type);

}  // namespace onnxrun
