#pragma once

#include "onnxrun/model.hpp"

namespace onnxrun::cli {

/// Writes the library's warnings to standard error, and with `verbose` all its messages.
LogCallback logger(bool verbose);

}  // namespace onnxrun::cli
