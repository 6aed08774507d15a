#include "formats/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "text.hpp"
#include "values/declared.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

using Json = nlohmann::json;

Json parse(std::string_view text) {
  text = utf8_text(text);
  // The parser would silently keep the last of two members with one name.
  std::vector<std::set<std::string>> keys;
  const auto check_keys = [&](int, Json::parse_event_t event, Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed).second) {
      refuse("the name {} appears twice", parsed.dump());
    }
    return true;
  };
  try {
    return Json::parse(text, check_keys, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    const bool special = text.find("NaN") != text.npos || text.find("Infinity") != text.npos;
    refuse("not valid JSON: {}{}", message.substr(message.find("] ") + 2, 200),
           special ? R"( (write "NaN", "Infinity" and "-Infinity" in quotes))" : "");
  }
}

[[noreturn]] void refuse_element(const Json& element, DType dtype) {
  refuse("{} is not a value of type {}",
         element.is_structured() ? fmt::format("an {}", element.type_name()) : element.dump(),
         name_of(dtype));
}

Shape shape_of(const Json& nested) {
  Shape shape;
  for (const Json* level = &nested; level->is_array(); level = &level->front()) {
    shape.push_back(static_cast<int64_t>(level->size()));
    if (level->empty()) break;
  }
  return shape;
}

void flatten(const Json& nested, std::span<const int64_t> shape, std::vector<const Json*>& flat) {
  if (nested.is_array() == shape.empty() || (nested.is_array() && nested.size() != shape[0])) {
    refuse("its lists differ in length or depth");
  }
  if (shape.empty()) return flat.push_back(&nested);
  for (const Json& item : nested) flatten(item, shape.subspan(1), flat);
}

double real_of(const Json& element, DType dtype) {
  if (element.is_number()) return element;
  if (element == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (element == "Infinity") return std::numeric_limits<double>::infinity();
  if (element == "-Infinity") return -std::numeric_limits<double>::infinity();
  refuse_element(element, dtype);
}

template <class Integer>
Integer integer_of(const Json& element, DType dtype) {
  if (element.is_number_unsigned()) {
    if (std::in_range<Integer>(element.get<uint64_t>())) return element;
  } else if (element.is_number()) {
    // Past 2^53, a number with a point or an exponent has lost digits already.
    const double real = element;
    const bool exact = !element.is_number_float() || std::abs(real) < 0x1p53;
    if (exact && real == std::trunc(real) && (real >= 0 || std::is_signed_v<Integer>)) {
      return element;
    }
  }
  refuse_element(element, dtype);
}

bool boolean_of(const Json& element, DType dtype) {
  if (element.is_boolean()) return element;
  if (element != 0 && element != 1) refuse_element(element, dtype);
  return element == 1;
}

std::string string_of(const Json& element, DType dtype) {
  if (!element.is_string()) refuse_element(element, dtype);
  return element;
}

template <class T>
Tensor collect(std::span<const Json* const> flat, DType dtype, T (*read)(const Json&, DType)) {
  Tensor result(kDTypeOf<T>, {static_cast<int64_t>(flat.size())});
  std::ranges::transform(flat, result.data<T>().begin(),
                         [&](const Json* element) { return read(*element, dtype); });
  return converted(result, dtype);
}

Tensor elements_of(std::span<const Json* const> flat, DType dtype) {
  if (dtype == DType::string) return collect(flat, dtype, string_of);
  if (dtype == DType::boolean) return collect(flat, dtype, boolean_of);
  if (is_signed_integer(dtype)) return collect(flat, dtype, integer_of<int64_t>);
  if (is_unsigned_integer(dtype)) return collect(flat, dtype, integer_of<uint64_t>);
  return collect(flat, dtype, real_of);
}

Tensor tensor_of(const Json& json, DType dtype) {
  const bool described = json.is_object();
  if (described && !json.contains("data")) refuse("expected lists, or an object with \"data\"");
  const Json& nested = described ? json["data"] : json;
  Shape shape = shape_of(nested);
  std::vector<const Json*> flat;
  flatten(nested, shape, flat);
  Tensor elements = elements_of(flat, part_type(dtype));
  if (is_complex(dtype) && !flat.empty()) {
    if (shape.empty() || shape.back() != 2) refuse("write complex numbers as [real, imaginary]");
    shape.erase(shape.size() - 1);
  }
  if (described && json.contains("shape")) {
    const int64_t count = shape.elements();
    if (!json["shape"].is_array()) refuse("its \"shape\" is not a list");
    shape = {};
    for (const Json& size : json["shape"]) shape.push_back(integer_of<int64_t>(size, DType::int64));
    if (shape.elements() != count) {
      refuse("it has {}, but its shape is {}", counted(count, "element"), to_string(shape));
    }
  }
  return Tensor::view(dtype, shape, elements.bytes(), std::make_shared<Tensor>(elements));
}

Value map_of(const Json& json, const ValueType& type) {
  if (!json.is_object()) refuse("expected an object, for {}", describe(type));
  Json keys = Json::array();
  Json values = Json::array();
  for (const auto& [key, value] : json.items()) {
    if (value.is_structured()) refuse_element(value, type.element.at(0).dtype);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), number);
    const bool numeric = error == std::errc() && end == key.data() + key.size();
    keys.push_back(numeric && type.dtype != DType::string ? Json(number) : Json(key));
    values.push_back(value);
  }
  return Value::map(tensor_of(keys, type.dtype), tensor_of(values, type.element.at(0).dtype));
}

Value value_of(const Json& json, const ValueType& type) {
  switch (type.kind) {
    case ValueType::Kind::optional:
      return json.is_null() ? Value() : value_of(json, type.element.at(0));
    case ValueType::Kind::map: return map_of(json, type);
    case ValueType::Kind::sequence: {
      if (!json.is_array()) refuse("expected a list, for {}", describe(type));
      std::vector<Value> items;
      for (const Json& item : json) items.push_back(value_of(item, type.element.at(0)));
      return sequence_of(std::move(items), type);
    }
    default: return tensor_of(json, element_type(type));
  }
}

}  // namespace

Value parse_json_value(std::string_view text, const ValueType& type) {
  return value_of(parse(text), type);
}

std::vector<NamedValue> parse_json_inputs(std::string_view text,
                                          std::span<const ValueInfo> inputs) {
  const Json json = parse(text);
  const ValueInfo* sole = sole_input(inputs);
  const bool is_value = !json.is_object() || json.contains("data") ||
                        (sole != nullptr && sole->type.kind == ValueType::Kind::map);
  if (sole != nullptr && is_value && !json.contains(sole->name)) {
    return {{sole->name, value_of(json, sole->type)}};
  }
  if (!json.is_object()) refuse_unnamed(inputs);
  std::vector<NamedValue> values;
  for (const auto& member : json.items()) {
    const ValueInfo& input = inputs[index_of_input(inputs, member.key())];
    values.push_back({input.name, concerning(input_label(input), [&] {
                        return value_of(member.value(), input.type);
                      })});
  }
  return values;
}

std::vector<std::string> parse_json_labels(std::string_view text) {
  const Json whole = parse(text);
  const Json& json = whole.contains("id2label") ? whole["id2label"] : whole;
  std::vector<std::string> labels;
  for (size_t i = 0; i < json.size(); ++i) {
    const std::string key = std::to_string(i);
    if (!json.is_array() && !json.contains(key)) refuse("it has no label for class {}", i);
    const Json& entry = json.is_array() ? json[i] : json[key];
    // As in Keras's ["n01440764", "tench"].
    const Json& label = entry.is_array() && !entry.empty() ? entry.back() : entry;
    labels.push_back(string_of(label, DType::string));
  }
  return labels;
}

int64_t parse_json_head_size(std::string_view text) {
  const Json config = parse(text);
  const Json* member = &config;
  for (const char* name : {"model", "decoder", "head_size"}) {
    if (!member->contains(name)) return 0;
    member = &(*member)[name];
  }
  return integer_of<int64_t>(*member, DType::int64);
}

Tolerance parse_json_tolerance(std::string_view text, Tolerance defaults) {
  const Json json = parse(text);
  if (json.contains("rtol")) defaults.relative = real_of(json["rtol"], DType::float64);
  if (json.contains("atol")) defaults.absolute = real_of(json["atol"], DType::float64);
  return defaults;
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace onnxrun::cli
