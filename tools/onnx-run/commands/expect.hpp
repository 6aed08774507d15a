#pragma once

#include "model_file.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// Runs the model, compares the values that --expect names, and reports where they part.
bool check_expectations(const ModelFile& file, const Options& options);

}  // namespace onnxrun::cli
