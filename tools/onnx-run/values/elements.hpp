#pragma once

// Reading the elements of a tensor of any type.

#include <string>

#include "onnxrun/value.hpp"

namespace onnxrun::cli {

inline bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

/// Whether it is a tensor of floats, integers or booleans.
inline bool has_real_numbers(const Value& value) {
  return value.is_tensor() && value.dtype() != DType::string && !is_complex(value.dtype());
}

/// The type of a complex number's two parts; any other type is its own.
DType part_type(DType dtype);
/// The elements [first, first + count) as a flat view.
Tensor stretch_of(const Tensor& tensor, size_t first, size_t count);
/// The numbers as a flat float64 tensor, two for each complex one. It may be a view.
Tensor as_float64(const Tensor& tensor);

/// An element for people to read.
std::string element_text(const Tensor& tensor, size_t index);
/// Appends a tensor's elements as JSON, separated by commas. Floats read back exactly.
void append_json_elements(const Tensor& tensor, std::string& json);

}  // namespace onnxrun::cli
