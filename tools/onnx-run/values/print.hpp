#pragma once

#include <span>

#include "onnxrun/value.hpp"

namespace onnxrun::cli {

/// Prints names, types and elements in NumPy's manner, with large tensors elided.
void print_values(std::span<const NamedValue> values);
/// Prints every element, as {"outputs": [{"name", "dtype", "shape", "data"}]}.
void print_values_as_json(std::span<const NamedValue> values);

}  // namespace onnxrun::cli
