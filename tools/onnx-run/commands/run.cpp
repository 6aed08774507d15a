#include <algorithm>

#include "commands/commands.hpp"
#include "commands/expect.hpp"
#include "formats/files.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "inputs.hpp"
#include "media/image_input.hpp"
#include "media/outputs.hpp"
#include "model_file.hpp"
#include "text.hpp"
#include "values/print.hpp"
#include "values/top.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

void save(const Model& model, std::span<const NamedValue> outputs, const Options& options) {
  const fs::path target = options.save;
  const bool archive = extension_of(target) == ".npz";
  const bool protobuf = options.format == "pb";
  for (const NamedValue& output : outputs) {
    if (protobuf || output.value.is_tensor()) continue;
    refuse("output \"{}\" is {}, which NumPy's files cannot hold; use --save DIR --format pb",
           output.name, describe(output.value));
  }
  if (archive) return write_npz(target, outputs);

  std::error_code error;
  fs::create_directories(target, error);
  if (error) refuse("cannot make the folder {}: {}", options.save, error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const fs::path path = target / fmt::format("output_{}.{}", i, options.format);
    if (protobuf) {
      const ValueInfo& declared = model.outputs()[model.output_position(outputs[i].name).value()];
      write_file(path, {serialize_value(outputs[i], declared.type)});
    } else {
      const NpyFile file =
          concerning(outputs[i].name, [&] { return to_npy(outputs[i].value.tensor()); });
      write_file(path, {file.header, chars_of(file.elements)});
    }
  }
}

// A file of these kinds would be a surprise as a folder.
void check_save_option(const Options& options) {
  const std::string kind = extension_of(options.save);
  if (options.format == "pb" && (kind == ".npz" || kind == ".png" || kind == ".wav")) {
    throw UsageError(fmt::format("--format pb needs a folder to save in, not a {} file", kind));
  }
  const bool is_other_image = kind != ".png" && is_image(options.save, "");
  if (kind == ".npy" || kind == ".pb" || kind == ".mp3" || kind == ".flac" || kind == ".ogg" ||
      is_other_image) {
    throw UsageError("--save takes a folder, for a file per output, or a .npz, .png or .wav file");
  }
}

// --output, and the state, which the Session needs among the outputs.
std::vector<std::string> wanted_values(const Options& options) {
  std::vector<std::string> names = options.outputs;
  for (const StatePair& pair : options.run.state) {
    if (std::ranges::count(options.outputs, pair.output) > 0) {
      throw UsageError(fmt::format("\"{}\" cannot be both --output and --state", pair.output));
    }
    if (!names.empty()) names.push_back(pair.output);
  }
  return names;
}

int64_t rate_to_save(const Model& model, const Inputs& inputs, const Options& options) {
  const int64_t rate =
      inputs.recording() ? inputs.recording()->rate() : stated_rate(model, options.inputs.sound);
  if (rate == 0) throw UsageError("the model does not state its sample rate; give it with --rate");
  return rate;
}

const NamedValue& first_of(std::span<const NamedValue> outputs) {
  if (outputs.empty()) refuse("there is no output to save");
  if (outputs.size() > 1) {
    tell("note", fmt::format("saving the first of {} outputs; choose another with --output",
                             outputs.size()));
  }
  return outputs[0];
}

}  // namespace

bool run_command(const Options& options) {
  check_save_option(options);
  const ModelFile file(options.paths[0], options.run);
  if (!options.expect.empty()) return check_expectations(file, options);
  const std::vector<std::string> labels =
      options.labels.empty() ? std::vector<std::string>() : read_labels(options.labels);
  const Model model = file.load(wanted_values(options));
  Inputs inputs(model, options);
  const std::string kind = extension_of(options.save);
  const int64_t rate = kind == ".wav" ? rate_to_save(model, inputs, options) : 0;
  const std::vector<NamedValue> outputs = inputs.run(model);
  // Saving may take as much memory again.
  inputs.free_values();

  if (kind == ".png") {
    save_png(options.save, first_of(outputs), options.inputs.image, inputs.image_channels());
  } else if (kind == ".wav") {
    save_wav(options.save, first_of(outputs), rate, inputs.is_streamed());
  } else if (!options.save.empty()) {
    save(model, outputs, options);
    tell("note", fmt::format("saved {} in {}", counted(outputs.size(), "output"), options.save));
  }
  if (options.top > 0 || !labels.empty()) {
    print_top(outputs, labels, options);
  } else if (options.json) {
    print_values_as_json(outputs);
  } else if (options.save.empty()) {
    if (!inputs.is_streamed() || !print_frames(outputs, inputs.recording()->frame_seconds())) {
      print_values(outputs);
    }
  }
  return true;
}

}  // namespace onnxrun::cli
