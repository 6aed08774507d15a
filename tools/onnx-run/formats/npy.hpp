#pragma once

// NumPy's .npy format.

#include <string>

#include "onnxrun/tensor.hpp"

namespace onnxrun::cli {

bool is_npy(const Tensor& file);

/// Shares the file's bytes where it can. NumPy saves the types that it lacks, such as bfloat16, as
/// opaque bytes; these are read as `expected`.
Tensor parse_npy(const Tensor& file, DType expected);

struct NpyFile {
  std::string header;
  /// What follows the header.
  Tensor elements;
};

NpyFile to_npy(const Tensor& tensor);

}  // namespace onnxrun::cli
