#pragma once

#include <span>

#include "onnxrun/value.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// The names of classes, from a text with one on each line, or from JSON.
std::vector<std::string> read_labels(const std::string& path);

/// Prints the best classes of each row of each output that holds scores. Given labels, those are
/// the outputs with as many classes.
void print_top(std::span<const NamedValue> outputs, std::span<const std::string> labels,
               const Options& options);

}  // namespace onnxrun::cli
