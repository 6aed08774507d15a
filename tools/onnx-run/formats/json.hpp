#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/model.hpp"
#include "values/compare.hpp"

namespace onnxrun::cli {

/// Reads nested lists, or an object with "shape" and "data", as a value of the given type.
Value parse_json_value(std::string_view text, const ValueType& type);
/// Reads an object with a member for each input. If there is one input, its value alone will do.
std::vector<NamedValue> parse_json_inputs(std::string_view text, std::span<const ValueInfo> inputs);
/// Reads a list of labels, or an object whose members are named "0", "1" and so on, which may be
/// the member "id2label" of a Hugging Face configuration.
std::vector<std::string> parse_json_labels(std::string_view text);
/// The size of an attention head in a genai_config.json, or 0.
int64_t parse_json_head_size(std::string_view text);
/// Reads a test case's data.json.
Tolerance parse_json_tolerance(std::string_view text, Tolerance defaults);

/// A JSON string literal.
std::string json_string(std::string_view text);

/// A JSON list of to_json(item) for each item.
template <class Items, class ToJson>
std::string json_list(const Items& items, const ToJson& to_json) {
  std::string list;
  for (const auto& item : items) list.append(list.empty() ? "" : ", ").append(to_json(item));
  return "[" + list + "]";
}

}  // namespace onnxrun::cli
