#include "model_file.hpp"

#include <algorithm>

#include "formats/files.hpp"
#include "log.hpp"
#include "onnxrun/extras.hpp"
#include "text.hpp"

namespace onnxrun::cli {

ModelFile::ModelFile(std::string path, const RunOptions& options) : path_(std::move(path)) {
  options_.custom_operators = extra_operators();
  options_.optimize = !options.no_optimize;
  options_.max_memory = options.max_memory;
  options_.cache = options.cache;
  if (!options.precision.empty()) options_.precision = precision_named(options.precision);
  options_.log = logger(options.verbose);
  std::error_code unreadable;  // Loading tells why.
  if (path_ == "-" || std::filesystem::is_fifo(path_, unreadable)) piped_ = read_file(path_);
}

ModelFile ModelFile::with(bool optimize, Precision precision) const {
  ModelFile file = *this;
  file.options_.optimize = optimize;
  file.options_.precision = precision;
  return file;
}

Model ModelFile::load(std::vector<std::string> outputs) const {
  LoadOptions options = options_;
  options.outputs = std::move(outputs);
  try {
    return piped_ ? Model::load(bytes_of(*piped_), options) : Model::load(path_, options);
  } catch (const Error&) {
    if (!options.outputs.empty()) check_value_names(options.outputs);
    throw;
  }
}

ModelOutline ModelFile::outline(bool optimized) const {
  LoadOptions options = options_;
  options.optimize = optimized;
  return piped_ ? ModelOutline::read(bytes_of(*piped_), options)
                : ModelOutline::read(path_, options);
}

void ModelFile::check_value_names(std::span<const std::string> names) const {
  const GraphOutline graph = outline(/*optimized=*/false).graph;
  std::vector<std::string> known = texts_of(graph.values, &ValueOutline::name);
  std::ranges::sort(known);
  for (const std::string& name : names) {
    if (!std::ranges::binary_search(known, name)) refuse_name("value", name, known);
  }
}

SessionOptions session_options(const RunOptions& options) {
  SessionOptions session;
  session.threads = options.threads;
  session.state = options.state;
  session.max_memory = options.max_memory;
  session.timeout = std::chrono::duration<double>(options.timeout);
  return session;
}

}  // namespace onnxrun::cli
