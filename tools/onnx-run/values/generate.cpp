#include "values/generate.hpp"

#include <algorithm>

#include "formats/files.hpp"
#include "formats/json.hpp"
#include "text.hpp"
#include "values/declared.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {

namespace {

// onnxruntime-genai's model builder leaves the size of a head open, and states it beside the model.
void set_head_size(DimensionSizes& dims, const std::filesystem::path& model) {
  const std::string name = "kv_cache_dim";
  const std::filesystem::path config = model.parent_path() / "genai_config.json";
  std::error_code unreadable;
  if (std::ranges::count(dims.names(), name) == 0 || !exists(config, unreadable)) return;
  const Tensor file = read_file(config);
  const int64_t size =
      concerning(config.string(), [&] { return parse_json_head_size(chars_of(file)); });
  if (size > 0) dims.set(name, size);
}

}  // namespace

Generator::Generator(std::span<const ValueInfo> inputs, std::span<const Value> given,
                     const Options& options)
    : random_(options.inputs.seed), max_memory_(options.run.max_memory), dims_(inputs) {
  // Of two sizes for a name, the later counts.
  for (size_t i = options.inputs.dims.size(); i-- > 0;) {
    const auto& [name, size] = options.inputs.dims[i];
    const std::span<const std::string> known = dims_.names();
    if (std::ranges::count(known, name) == 0) refuse_name("free dimension", name, known);
    dims_.set(name, size);
  }
  for (const auto& [name, sizes] : options.inputs.shapes) {
    const ValueInfo* input =
        name.empty() ? sole_input(inputs) : &inputs[index_of_input(inputs, name)];
    if (input == nullptr) refuse("--shape needs the input's name, as in --shape NAME=1x3");
    shapes_[input->name] = Shape(sizes);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given[i].is_tensor()) shapes_[inputs[i].name] = given[i].shape();
    const auto known = shapes_.find(inputs[i].name);
    const auto axes = axes_of(inputs[i].type);
    if (known == shapes_.end() || known->second.size() != axes.size()) continue;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (!axes[axis].name.empty()) dims_.set(axes[axis].name, known->second[axis]);
    }
  }
  if (!options.paths.empty()) set_head_size(dims_, options.paths[0]);
  dims_.solve();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueType* type = &inputs[i].type;
    while (!type->element.empty()) type = type->element.data();
    if (!inputs[i].has_default && std::ranges::count(shape_of(inputs[i], *type), 1) > 0) {
      one_is_an_index_ = false;
    }
  }
}

std::vector<std::string> Generator::guesses() const {
  std::vector<std::string> all = dims_.guesses();
  all.insert(all.end(), unnamed_guesses_.begin(), unnamed_guesses_.end());
  return all;
}

Value Generator::generate(const ValueInfo& input) {
  return concerning("cannot generate " + input_label(input),
                    [&] { return value_of(input, input.type); });
}

Value Generator::value_of(const ValueInfo& input, const ValueType& type) {
  switch (type.kind) {
    case ValueType::Kind::optional: return value_of(input, type.element.at(0));
    case ValueType::Kind::sequence:
      return sequence_of({value_of(input, type.element.at(0)), value_of(input, type.element[0])},
                         type);
    case ValueType::Kind::map: {
      Tensor keys = tensor_of(input, type.dtype, {1});
      return Value::map(keys, tensor_of(input, element_type(type.element.at(0)), {1}));
    }
    default: return tensor_of(input, element_type(type), shape_of(input, type));
  }
}

Shape Generator::shape_of(const ValueInfo& input, const ValueType& type) {
  if (const auto known = shapes_.find(input.name); known != shapes_.end()) return known->second;
  Shape shape;
  bool guessed = false;
  for (const Dimension& axis : type.shape.value_or(std::vector<Dimension>(1))) {
    if (axis.size >= 0 || axis.name.empty()) {
      guessed = guessed || axis.size < 0;
      shape.push_back(axis.size < 0 ? 1 : axis.size);
      continue;
    }
    shape.push_back(dims_.size_of(axis.name));
  }
  if (guessed)
    unnamed_guesses_.push_back(fmt::format("{} for {}", to_string(shape), input_label(input)));
  return shapes_[input.name] = shape;
}

Tensor Generator::tensor_of(const ValueInfo& input, DType dtype, const Shape& shape) {
  const double bytes = static_cast<double>(shape.elements()) * static_cast<double>(size_of(dtype));
  if (max_memory_ > 0 && bytes > static_cast<double>(max_memory_)) {
    refuse("its {} exceed the memory limit", size_text(bytes));
  }
  if (dtype == DType::string) {
    Tensor texts(dtype, shape);
    for (std::string& text : texts.data<std::string>()) text = std::to_string(random_() % 10);
    return texts;
  }
  Tensor result(dtype, shape);
  const DType part = part_type(dtype);
  const size_t count = result.byte_size() / size_of(part);
  // A mask of zeros would hide everything else.
  const bool is_mask = !is_float(part) && input.name.find("mask") != std::string::npos;
  const bool varies = one_is_an_index_ || dtype == DType::boolean;
  std::vector<float> piece;
  for (size_t first = 0; first < count; first += piece.size()) {
    piece.resize(std::min<size_t>(4096, count - first));
    for (float& number : piece) {
      const auto bits = static_cast<int32_t>(random_() >> 40);
      number = is_float(part) ? static_cast<float>(bits) * 0x1p-23F - 1
                              : static_cast<float>(is_mask || (varies && bits % 2 == 1));
    }
    const Tensor cast = Tensor::view(piece, {static_cast<int64_t>(piece.size())}).cast(part);
    std::copy_n(cast.bytes(), cast.byte_size(), result.bytes() + first * size_of(part));
  }
  return result;
}

}  // namespace onnxrun::cli
