#pragma once

// Cast between numbers and strings. Neither direction depends on the locale.

#include "runtime/values/convert.hpp"

namespace onnxrun {

/// Writes each number with the fewest digits that read back as it.
void format_numbers(const Tensor& numbers, Tensor& strings);
void parse_numbers(const Tensor& strings, Tensor& numbers, Rounding rounding);

}  // namespace onnxrun
