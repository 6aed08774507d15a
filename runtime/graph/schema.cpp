#include "runtime/graph/schema.hpp"

#include <charconv>
#include <cstdlib>
#include <string>

#include "runtime/base/parse_number.hpp"

namespace onnxrun {
namespace {

// Removes and returns the text before the next separator.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// The integer that the text starts with. Letters may follow, as in a deprecated version's "18D".
template <class T>
T number(std::string_view text, int base = 10) {
  T value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

// Returns how many of the parameters a node must list.
size_t parse_parameters(std::string_view text, std::vector<Parameter>& parameters) {
  size_t required = 0;
  while (!text.empty()) {
    const std::string_view word = take(text, ' ');
    const auto count = static_cast<Parameter::Count>(word.size() > 1 ? word[1] : 0);
    parameters.push_back({static_cast<size_t>(word[0] - 'A'), count});
    if (count == Parameter::Count::optional) continue;
    required = parameters.size() - 1 + (word.size() > 2 ? number<size_t>(word.substr(2)) : 1);
  }
  return required;
}

TypeSet parse_types(std::string_view text) {
  return {.tensors = number<uint32_t>(take(text, '.'), 16),
          .sequences = number<uint32_t>(take(text, '.'), 16),
          .maps = text.find('m') != std::string_view::npos,
          .optionals = text.find('o') != std::string_view::npos};
}

Tensor parse_default(Attribute::Kind kind, std::string_view list) {
  using enum Attribute::Kind;
  const bool is_list = kind == integers || kind == reals || kind == texts;
  const DType dtype = kind == integer || kind == integers ? DType::int64
                      : kind == real || kind == reals     ? DType::float32
                                                          : DType::string;
  Tensor value(dtype, is_list ? Shape{std::ranges::count(list, ',') + 1} : Shape{});
  for (size_t i = 0; i < value.size(); ++i) {
    const std::string_view item = take(list, ',');
    if (dtype == DType::int64) value.data<int64_t>()[i] = number<int64_t>(item);
    if (dtype == DType::float32) value.data<float>()[i] = parse_number<float>(item).value_or(0);
    if (dtype == DType::string) value.data<std::string>()[i] = item;
  }
  return value;
}

}  // namespace

Schema parse_schema(std::string_view line) {
  Schema schema;
  schema.name = take(line, ' ');
  const std::string_view version = take(line, '|');
  schema.version = number<int>(version);
  schema.deprecated = version.ends_with('D');
  schema.min_inputs = parse_parameters(take(line, '|'), schema.inputs);
  schema.min_outputs = parse_parameters(take(line, '|'), schema.outputs);
  for (std::string_view types = take(line, '|'); !types.empty();) {
    schema.types.push_back(parse_types(take(types, ' ')));
  }
  while (!line.empty()) {
    std::string_view word = take(line, ' ');
    const std::string_view name = take(word, ':');
    const auto kind = static_cast<Attribute::Kind>(word[0]);
    const char mark = word.size() > 1 ? word[1] : ' ';
    if (mark == '!') schema.required_attributes.push_back(name);
    schema.attributes.set(
        {name, kind, mark == '=' ? parse_default(kind, word.substr(2)) : Tensor()});
  }
  return schema;
}

std::string_view onnx_schema_table() {
  static constexpr char kTable[] =
#include "runtime/graph/schema_table.inc"
      ;
  return {kTable, sizeof kTable - 1};
}

}  // namespace onnxrun
