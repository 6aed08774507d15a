#include "values/declared.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "text.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

// The first element that did not survive the cast, or the size if all did.
size_t first_misfit(const Tensor& original, const Tensor& cast) {
  const Tensor wide_original = as_float64(original);
  const Tensor wide_cast = as_float64(cast);
  const auto before = wide_original.data<double>();
  const auto after = wide_cast.data<double>();
  size_t i = 0;
  if (is_float(original.dtype())) {
    while (i < before.size() && (std::isfinite(after[i]) || !std::isfinite(before[i]))) ++i;
    return i;
  }
  // Doubles show a change of sign, and the way back shows lost low bits.
  const Tensor back = cast.cast(original.dtype());
  const size_t width = size_of(original.dtype());
  while (i < before.size() && before[i] == after[i] &&
         std::memcmp(original.bytes() + i * width, back.bytes() + i * width, width) == 0) {
    ++i;
  }
  return i;
}

bool has_shape(const Tensor& tensor, const ValueType& type) {
  return !type.shape ||
         std::ranges::equal(tensor.shape(), *type.shape, [](int64_t size, const Dimension& axis) {
           return axis.size < 0 || axis.size == size;
         });
}

}  // namespace

size_t index_of_input(std::span<const ValueInfo> inputs, std::string_view name) {
  const auto found = std::ranges::find(inputs, name, &ValueInfo::name);
  if (found == inputs.end()) refuse_name("input", name, texts_of(inputs, &ValueInfo::name));
  return found - inputs.begin();
}

const ValueInfo* sole_input(std::span<const ValueInfo> inputs) {
  const auto required = std::ranges::count(inputs, false, &ValueInfo::has_default);
  return required == 1 || inputs.size() == 1 ? inputs.data() : nullptr;
}

void refuse_unnamed(std::span<const ValueInfo> inputs) {
  if (inputs.empty()) refuse("the model has no inputs");
  refuse("say which input this is, as in -i NAME=...; the model has \"{}\"",
         joined(texts_of(inputs, &ValueInfo::name), "\", \""));
}

std::string input_label(const ValueInfo& input) { return fmt::format("input \"{}\"", input.name); }

DType element_type(const ValueType& type) {
  return type.dtype == DType::undefined ? DType::float32 : type.dtype;
}

DType number_type(const ValueInfo& input) {
  const DType dtype = element_type(input.type);
  if (input.type.kind != ValueType::Kind::tensor || !(is_float(dtype) || is_integer(dtype))) {
    refuse("that is no tensor of numbers");
  }
  return dtype;
}

std::optional<std::vector<Dimension>> requested_axes(const ValueInfo& input,
                                                     const InputOptions& options) {
  std::optional<std::vector<Dimension>> axes;
  for (const auto& [name, sizes] : options.shapes) {
    if (!name.empty() && name != input.name) continue;
    axes.emplace();
    for (const int64_t size : sizes) axes->push_back({size});
  }
  if (axes || !input.type.shape) return axes;
  axes = input.type.shape;
  for (Dimension& axis : *axes) {
    for (const auto& [name, size] : options.dims) axis.size = axis.name == name ? size : axis.size;
  }
  return axes;
}

Value sequence_of(std::vector<Value> items, const ValueType& type) {
  const ValueType& item = type.element.at(0);
  const bool of_tensors = item.kind == ValueType::Kind::tensor;
  return Value::sequence(std::move(items), of_tensors ? element_type(item) : DType::undefined);
}

bool is_convertible(DType from, DType to) {
  return from == to || (from == DType::float64 && is_float(to)) ||
         (is_integer(from) && (is_integer(to) || is_float(to)));
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = tensor.cast(dtype);
  const size_t misfit = first_misfit(tensor, result);
  if (misfit < tensor.size()) {
    refuse("{} does not fit in {}", element_text(tensor, misfit), name_of(dtype));
  }
  return result;
}

Value fitted(const Value& value, const ValueInfo& input) {
  const bool optional = input.type.kind == ValueType::Kind::optional;
  const ValueType& type = optional ? input.type.element.at(0) : input.type;
  if (!value.is_tensor() || type.kind != ValueType::Kind::tensor) return value;
  const Tensor& tensor = value.tensor();
  const DType dtype = type.dtype == DType::undefined ? tensor.dtype() : type.dtype;
  const bool fits = has_shape(tensor, type);
  if (fits && tensor.dtype() == dtype) return value;

  const std::string mismatch = fmt::format("{} is {}, but the model takes {}", input_label(input),
                                           describe(tensor), describe(input.type));
  if (!fits || !is_convertible(tensor.dtype(), dtype)) refuse("{}", mismatch);
  const Tensor result = concerning(mismatch, [&] { return converted(tensor, dtype); });
  tell("note", fmt::format("converted {} from {} to {}", input_label(input),
                           name_of(tensor.dtype()), name_of(dtype)));
  return result;
}

}  // namespace onnxrun::cli
