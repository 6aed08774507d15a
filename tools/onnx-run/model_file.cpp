#include "model_file.hpp"

#include "formats/files.hpp"
#include "onnxrun/extras.hpp"

namespace onnxrun::cli {

ModelFile::ModelFile(std::string path, const RunOptions& options) : path_(std::move(path)) {
  options_.custom_operators = extra_operators();
  options_.optimize = !options.no_optimize;
  if (options.verbose) options_.log = log_to_stderr(LogLevel::debug);
  std::error_code unreadable;  // Loading tells why.
  if (path_ == "-" || std::filesystem::is_fifo(path_, unreadable)) piped_ = read_file(path_);
}

Model ModelFile::load(std::vector<std::string> outputs) const {
  LoadOptions options = options_;
  options.outputs = std::move(outputs);
  return piped_ ? Model::load(bytes_of(*piped_), options) : Model::load(path_, options);
}

SessionOptions session_options(const RunOptions& options) {
  SessionOptions session;
  session.threads = options.threads;
  return session;
}

}  // namespace onnxrun::cli
