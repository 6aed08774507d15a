#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnxrun/outline.hpp"
#include "onnxrun/session.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// A model as the command line names it. One that comes through a pipe is read once and kept.
class ModelFile {
 public:
  ModelFile(std::string path, const RunOptions& options);

  /// The same file, to be loaded in another way.
  ModelFile with(bool optimize, Precision precision) const;

  /// `outputs` is as in LoadOptions.
  Model load(std::vector<std::string> outputs = {}) const;
  ModelOutline outline(bool optimized) const;

 private:
  void check_value_names(std::span<const std::string> names) const;

  std::string path_;
  LoadOptions options_;
  std::optional<Tensor> piped_;
};

SessionOptions session_options(const RunOptions& options);

}  // namespace onnxrun::cli
