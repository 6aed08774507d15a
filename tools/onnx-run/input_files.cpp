#include "input_files.hpp"

#include <algorithm>

#include "formats/data_set.hpp"
#include "formats/files.hpp"
#include "formats/json.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "media/image_input.hpp"
#include "media/recording.hpp"
#include "onnxrun/map_file.hpp"
#include "text.hpp"
#include "values/declared.hpp"

namespace onnxrun::cli {
namespace {

bool exists(std::string_view path) {
  std::error_code too_long;
  return path == "-" || std::filesystem::exists(path, too_long);
}

bool is_inline(std::string_view source) {
  if (exists(source)) return false;
  return source.find_first_of("[{\"") == 0 || source == "true" || source == "false" ||
         source == "null" || source == "NaN" || source == "Infinity" || source == "-Infinity" ||
         source.find_first_not_of("+-.0123456789eE") == source.npos;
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
  const std::string extension = extension_of(path);
  if (is_npz(file)) return from_npz(file, input, inputs);
  if (extension == ".pb") {
    if (input == nullptr) return {parse_pb_input(file, inputs, sole_input(inputs))};
    return {{input->name, parse_value(bytes_of(file), input->type).value}};
  }
  if (is_npy(file) || extension == ".npy") {
    const ValueInfo* target = input ? input : sole_input(inputs);
    if (target == nullptr) refuse_unnamed(inputs);
    return {{target->name, parse_npy(file, target->type.dtype)}};
  }
  if (extension == ".json" || extension.empty()) {
    return from_json(chars_of(file), input, inputs);
  }
  refuse("not a .npy, .npz, .pb or .json file, a .wav file, or an image such as .jpg or .png");
}

// The input that is named, or else the only one that could take an image or a sound.
const ValueInfo& media_input(const Argument& argument, std::span<const ValueInfo> inputs,
                             const Options& options) {
  if (const ValueInfo* input = argument.input ? argument.input : sole_input(inputs)) return *input;
  std::vector<const ValueInfo*> possible;
  for (const ValueInfo& input : inputs) {
    const bool is_state = std::ranges::count(options.run.state, input.name, &StatePair::input) > 0;
    if (!input.has_default && !is_state && !takes_sample_rate(input)) possible.push_back(&input);
  }
  if (possible.size() != 1) refuse_unnamed(inputs);
  return *possible[0];
}

// Media are mapped, so that one past a limit is refused from its header, unread.
Tensor open_input(std::string_view path) {
  constexpr uintmax_t kLargestMedia = 2'000'000'000;
  std::error_code sizeless;
  const uintmax_t size = std::filesystem::file_size(path, sizeless);
  if (sizeless || !(is_image(path, "") || extension_of(path) == ".wav")) return read_file(path);
  if (size > kLargestMedia) {
    refuse("{}: it takes {}, and the limit is {}", path, size_text(size), size_text(kLargestMedia));
  }
  return map_file(path);
}

void read_argument(std::string_view text, std::span<const ValueInfo> inputs, const Options& options,
                   Given& given) {
  const Argument argument = split_argument(text, inputs);
  const std::string_view source = argument.source;
  const auto add = [&](const std::vector<NamedValue>& values) {
    given.values.insert(given.values.end(), values.begin(), values.end());
  };
  if (is_inline(source)) {
    return concerning(argument.input ? input_label(*argument.input) : "-i",
                      [&] { add(from_json(source, argument.input, inputs)); });
  }
  const Tensor file = open_input(source);
  concerning(source, [&] {
    if (is_image(source, chars_of(file))) {
      const ValueInfo& input = media_input(argument, inputs, options);
      const ImageInput image = read_image_input(source, file, input, options);
      given.values.push_back({input.name, image.tensor});
      given.image_channels = image.channels;
    } else if (is_wav(chars_of(file)) || extension_of(source) == ".wav") {
      const ValueInfo& input = media_input(argument, inputs, options);
      given.sounds.push_back({std::string(source), input.name, parse_wav(chars_of(file))});
    } else {
      add(from_file(file, argument, inputs));
    }
  });
}

}  // namespace

Given read_given(std::span<const ValueInfo> inputs, const Options& options) {
  Given given;
  if (const std::string& folder = options.inputs.data_folder; !folder.empty()) {
    given.values = read_data_set(folder, inputs);
    if (given.values.empty() && !inputs.empty() && !inputs[0].has_default) {
      refuse("{} has no input_N.pb files; --data takes a test_data_set_N folder", folder);
    }
  }
  for (const std::string& text : options.inputs.given) read_argument(text, inputs, options, given);
  return given;
}

}  // namespace onnxrun::cli
