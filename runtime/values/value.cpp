#include "onnxrun/value.hpp"

#include <utility>

#include "runtime/base/fail.hpp"

namespace onnxrun {

Value::Value() = default;
Value::Value(Tensor tensor) : kind_(Kind::tensor), tensor_(std::move(tensor)) {}
Value::Value(const Value& other) = default;
Value& Value::operator=(const Value& other) = default;
Value::~Value() = default;

Value::Value(Value&& other) noexcept
    : kind_(std::exchange(other.kind_, Kind::none)),
      tensor_(std::move(other.tensor_)),
      items_(std::move(other.items_)) {}

Value& Value::operator=(Value&& other) noexcept {
  kind_ = std::exchange(other.kind_, Kind::none);
  tensor_ = std::move(other.tensor_);
  items_ = std::move(other.items_);
  return *this;
}

Value Value::sequence(std::vector<Value> items, DType dtype) {
  if (dtype == DType::undefined && !items.empty()) dtype = items[0].dtype();
  Value value(Tensor::view(dtype, {0}, nullptr));
  value.kind_ = Kind::sequence;
  value.items_ = std::make_shared<std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(),
          "a map needs a value for each key, but has keys {} and values {}", keys.shape(),
          values.shape());
  Value value;
  value.kind_ = Kind::map;
  value.items_ = std::make_shared<std::vector<Value>>();
  value.items_->reserve(2);
  value.items_->emplace_back(std::move(keys));
  value.items_->emplace_back(std::move(values));
  return value;
}

std::span<const Value> Value::items() const {
  if (kind_ != Kind::sequence) wrong_kind(Kind::sequence);
  return *items_;
}

std::vector<Value>& Value::edit_items() {
  if (kind_ != Kind::sequence) wrong_kind(Kind::sequence);
  if (items_.use_count() > 1) items_ = std::make_shared<std::vector<Value>>(*items_);
  return *items_;
}

const Tensor& Value::keys() const {
  if (kind_ != Kind::map) wrong_kind(Kind::map);
  return items_->front().tensor_;
}

const Tensor& Value::values() const {
  if (kind_ != Kind::map) wrong_kind(Kind::map);
  return items_->back().tensor_;
}

Value Value::clone() const {
  if (is_tensor()) return tensor_.clone();
  Value copy = *this;
  if (items_) {
    copy.items_ = std::make_shared<std::vector<Value>>();
    copy.items_->reserve(items_->size());
    for (const Value& item : *items_) copy.items_->push_back(item.clone());
  }
  return copy;
}

void Value::wrong_kind(Kind wanted) const {
  constexpr std::string_view kNames[] = {"nothing", "a tensor", "a sequence", "a map"};
  fail("expected {}, but got {}", kNames[static_cast<int>(wanted)], describe(*this));
}

std::string describe(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return describe(value.tensor());
    case Value::Kind::sequence:
      return "sequence of " + std::to_string(value.items().size()) +
             (value.dtype() == DType::undefined
                  ? " items"
                  : " " + std::string(name_of(value.dtype())) + " tensors");
    case Value::Kind::map:
      return "map from " + std::string(name_of(value.keys().dtype())) + " to " +
             std::string(name_of(value.values().dtype()));
    default: return "nothing";
  }
}

std::string describe(const ValueType& type) {
  const std::string element = type.element.empty() ? "?" : describe(type.element[0]);
  std::string text(name_of(type.dtype));
  switch (type.kind) {
    case ValueType::Kind::unknown: return "?";
    case ValueType::Kind::sequence: return "sequence<" + element + ">";
    case ValueType::Kind::optional: return "optional<" + element + ">";
    case ValueType::Kind::map: return "map<" + text + "," + element + ">";
    case ValueType::Kind::tensor: break;
  }
  if (!type.shape) return text;
  text += '[';
  for (const Dimension& dim : *type.shape) {
    if (&dim != type.shape->data()) text += ',';
    text += dim.size >= 0 ? std::to_string(dim.size) : dim.name.empty() ? "?" : dim.name;
  }
  return text + ']';
}

}  // namespace onnxrun
