#include "commands/commands.hpp"
#include "commands/expect.hpp"
#include "formats/files.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "inputs.hpp"
#include "model_file.hpp"
#include "text.hpp"
#include "values/print.hpp"

namespace onnxrun::cli {
namespace {

namespace fs = std::filesystem;

void save(const Model& model, std::span<const NamedValue> outputs, const Options& options) {
  const fs::path target = options.save;
  const bool archive = target.extension() == ".npz";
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
      write_file(path, {serialize_value(outputs[i], model.outputs()[i].type)});
    } else {
      const NpyFile file =
          concerning(outputs[i].name, [&] { return to_npy(outputs[i].value.tensor()); });
      write_file(path, {file.header, chars_of(file.elements)});
    }
  }
}

}  // namespace

bool run_command(const Options& options) {
  if (options.format == "pb" && fs::path(options.save).extension() == ".npz") {
    throw UsageError("--format pb needs a folder to save in, not a .npz file");
  }
  if (const fs::path kind = fs::path(options.save).extension(); kind == ".npy" || kind == ".pb") {
    throw UsageError("--save takes a folder, for a file per output, or a .npz file");
  }
  const ModelFile file(options.paths[0], options.run);
  if (!options.expect.empty()) return check_expectations(file, options);
  const Model model = file.load(options.outputs);
  const std::vector<NamedValue> outputs = run_once(model, options);
  if (!options.save.empty()) {
    save(model, outputs, options);
    tell("note", fmt::format("saved {} in {}", counted(outputs.size(), "output"), options.save));
  }
  if (options.json) {
    print_values_as_json(outputs);
  } else if (options.save.empty()) {
    print_values(outputs);
  }
  return true;
}

}  // namespace onnxrun::cli
