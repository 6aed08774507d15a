#include "inputs.hpp"

#include <algorithm>

#include "formats/data_set.hpp"
#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "model_file.hpp"
#include "text.hpp"
#include "values/declared.hpp"
#include "values/generate.hpp"
#include "watchdog.hpp"

namespace onnxrun::cli {
namespace {

bool exists(std::string_view path) {
  std::error_code too_long;
  return path == "-" || std::filesystem::exists(path, too_long);
}

bool has_extension(std::string_view path, std::string_view extension) {
  std::string found = std::filesystem::path(path).extension();
  for (char& letter : found) letter = static_cast<char>(letter | 0x20);
  return found == extension;
}

bool is_inline(std::string_view source) {
  if (exists(source)) return false;
  return source.find_first_of("[{\"") == 0 || source == "true" || source == "false" ||
         source == "null" || source.find_first_not_of("+-.0123456789eE") == source.npos;
}

// One argument of -i.
struct Argument {
  const ValueInfo* input = nullptr;
  std::string_view source;
};

// Names and paths may hold an equals sign themselves.
Argument split_argument(std::string_view text, std::span<const ValueInfo> inputs) {
  for (size_t at = text.find('='); at != text.npos; at = text.find('=', at + 1)) {
    const auto named = std::ranges::find(inputs, text.substr(0, at), &ValueInfo::name);
    if (named != inputs.end()) return {&*named, text.substr(at + 1)};
  }
  const size_t at = text.find('=');
  if (at == text.npos || exists(text) || is_inline(text)) return {nullptr, text};
  return {&inputs[index_of_input(inputs, text.substr(0, at))], text.substr(at + 1)};
}

std::vector<NamedValue> from_json(std::string_view text, const ValueInfo* input,
                                  std::span<const ValueInfo> inputs) {
  if (input == nullptr) return parse_json_inputs(text, inputs);
  return {{input->name, parse_json_value(text, input->type)}};
}

std::vector<NamedValue> from_npz(const Tensor& file, const ValueInfo* input,
                                 std::span<const ValueInfo> inputs) {
  const std::vector<ZipEntry> entries = parse_npz(file);
  // np.savez(file, array) makes up the name.
  if (input == nullptr && entries.size() == 1 && entries[0].name == "arr_0") {
    input = sole_input(inputs);
  }
  std::vector<NamedValue> values;
  for (const ZipEntry& entry : entries) {
    if (input != nullptr && entries.size() > 1 && entry.name != input->name) continue;
    const ValueInfo& target = input ? *input : inputs[index_of_input(inputs, entry.name)];
    values.push_back({target.name, concerning(entry.name, [&] {
                        return parse_npy(entry.file, target.type.dtype);
                      })});
  }
  if (values.empty()) refuse("it has no array for {}", input ? input_label(*input) : "any input");
  return values;
}

std::vector<NamedValue> from_file(const Tensor& file, const Argument& argument,
                                  std::span<const ValueInfo> inputs) {
  const auto [input, path] = argument;
  if (is_npz(file)) return from_npz(file, input, inputs);
  if (has_extension(path, ".pb")) {
    if (input == nullptr) return {parse_pb_input(file, inputs, sole_input(inputs))};
    return {{input->name, parse_value(bytes_of(file), input->type).value}};
  }
  if (is_npy(file) || has_extension(path, ".npy")) {
    const ValueInfo* target = input ? input : sole_input(inputs);
    if (target == nullptr) refuse_unnamed(inputs);
    return {{target->name, parse_npy(file, target->type.dtype)}};
  }
  if (has_extension(path, ".json") || has_extension(path, "")) {
    return from_json(chars_of(file), input, inputs);
  }
  refuse("not a .npy, .npz, .pb or .json file");
}

std::vector<NamedValue> read_argument(std::string_view text, std::span<const ValueInfo> inputs) {
  const Argument argument = split_argument(text, inputs);
  if (is_inline(argument.source)) {
    return concerning(argument.input ? input_label(*argument.input) : "-i",
                      [&] { return from_json(argument.source, argument.input, inputs); });
  }
  const Tensor file = read_file(argument.source);
  return concerning(argument.source, [&] { return from_file(file, argument, inputs); });
}

}  // namespace

Inputs::Inputs(const Model& model, const Options& options)
    : declared_(model.inputs()), values_(declared_.size()), given_(declared_.size()) {
  if (const std::string& folder = options.inputs.data_folder; !folder.empty()) {
    const std::vector<NamedValue> values = read_data_set(folder, declared_);
    if (values.empty() && !declared_.empty() && !declared_[0].has_default) {
      refuse("{} has no input_N.pb files; --data takes a test_data_set_N folder", folder);
    }
    for (const NamedValue& named : values) add(named);
  }
  for (const std::string& argument : options.inputs.given) {
    for (const NamedValue& named : read_argument(argument, declared_)) add(named);
  }
  generate_missing(options);
}

void Inputs::add(const NamedValue& named) {
  const size_t index = index_of_input(declared_, named.name);
  if (given_[index]) refuse("{} is given twice", input_label(declared_[index]));
  values_[index] = fitted(named.value, declared_[index]);
  given_[index] = true;
}

void Inputs::generate_missing(const Options& options) {
  const bool some_given = std::ranges::count(given_, true) > 0;
  Generator generator(declared_, values_, options);
  std::vector<std::string> generated;
  for (size_t i = 0; i < declared_.size(); ++i) {
    const ValueInfo& input = declared_[i];
    if (given_[i] || input.has_default) continue;
    if (some_given && !options.inputs.fill) {
      if (input.type.kind == ValueType::Kind::optional) continue;
      refuse("{} ({}) is not given; give it with -i, or have it generated with --fill",
             input_label(input), describe(input.type));
    }
    values_[i] = generator.generate(input);
    generated.push_back(fmt::format("{} as {}", input.name, describe(values_[i])));
  }
  if (generated.empty()) return;
  constexpr size_t kMostListed = 6;
  if (const size_t count = generated.size(); count > kMostListed) {
    generated.resize(kMostListed);
    generated.back() = fmt::format("and {} more", count - kMostListed + 1);
  }
  tell("note", fmt::format("generated {} (seed {})", joined(generated), options.inputs.seed));
  guesses_ = joined(generator.guesses());
}

void Inputs::feed(Session& session, std::span<Value> outputs) const {
  try {
    session.run(values_, outputs);
  } catch (const Error& error) {
    if (guesses_.empty()) throw;
    refuse("{}\nThese sizes were guessed: {}. Set them with --dim NAME=N or --shape INPUT=1x3x4.",
           error.what(), guesses_);
  }
}

std::vector<NamedValue> run_once(const Model& model, const Options& options) {
  const Inputs inputs(model, options);
  Session session(model, session_options(options.run));
  std::vector<Value> values(model.outputs().size());
  const Watchdog watchdog(options.run.timeout);
  inputs.feed(session, values);
  std::vector<NamedValue> outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    outputs.push_back({model.outputs()[i].name, std::move(values[i])});
  }
  return outputs;
}

}  // namespace onnxrun::cli
