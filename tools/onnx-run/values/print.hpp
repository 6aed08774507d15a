#pragma once

#include <span>

#include "onnxrun/value.hpp"

namespace onnxrun::cli {

/// Prints names, types and elements in NumPy's manner, with large tensors elided.
void print_values(std::span<const NamedValue> values);
/// Prints a line for each frame of a stream, with its time, unless a frame has too many elements.
/// Returns whether it did.
bool print_frames(std::span<const NamedValue> stacked, double frame_seconds);
/// Prints every element, as {"outputs": [{"name", "dtype", "shape", "data"}]}.
void print_values_as_json(std::span<const NamedValue> values);

}  // namespace onnxrun::cli
