#include "formats/data_set.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "formats/files.hpp"
#include "text.hpp"
#include "values/declared.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

std::optional<NamedValue> try_parse(const Tensor& file, const ValueType& type) {
  try {
    return parse_value(bytes_of(file), type);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<std::pair<size_t, fs::path>> numbered_entries(const fs::path& folder,
                                                          std::string_view prefix,
                                                          std::string_view suffix) {
  std::vector<std::pair<size_t, fs::path>> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix)) continue;
    size_t number = 0;
    const auto parsed = std::from_chars(&name[prefix.size()], name.data() + name.size(), number);
    if (parsed.ec == std::errc() && parsed.ptr == suffix) entries.emplace_back(number, entry);
  }
  if (error) refuse("cannot open {}: {}", folder.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

NamedValue parse_pb_input(const Tensor& file, std::span<const ValueInfo> inputs,
                          const ValueInfo* otherwise) {
  // The name tells the kind of message, but can only be read by parsing: try each kind there is.
  std::optional<NamedValue> unclaimed;
  std::vector<ValueType::Kind> tried;
  for (const ValueInfo& guess : inputs) {
    const ValueType::Kind kind = guess.type.kind;
    if (std::ranges::count(tried, kind) > 0) continue;
    tried.push_back(kind);
    std::optional<NamedValue> parsed = try_parse(file, guess.type);
    if (!parsed) continue;
    const auto named = std::ranges::find(inputs, parsed->name, &ValueInfo::name);
    const bool reusable = kind == ValueType::Kind::tensor;
    if (named != inputs.end() && named->type.kind == kind) {
      return reusable ? *parsed : parse_value(bytes_of(file), named->type);
    }
    if (reusable && otherwise != nullptr && otherwise->type.kind == kind) unclaimed = parsed;
  }
  if (otherwise == nullptr) refuse("it names no input of the model");
  if (!unclaimed) unclaimed = parse_value(bytes_of(file), otherwise->type);
  return {otherwise->name, unclaimed->value};
}

std::vector<NamedValue> read_data_set(const fs::path& folder, std::span<const ValueInfo> inputs) {
  std::vector<NamedValue> values;
  for (const auto& [number, path] : numbered_entries(folder, "input_", ".pb")) {
    const Tensor file = read_file(path);
    const ValueInfo* by_position = number < inputs.size() ? &inputs[number] : nullptr;
    values.push_back(
        concerning(path.string(), [&] { return parse_pb_input(file, inputs, by_position); }));
  }
  return values;
}

}  // namespace onnxrun::cli
