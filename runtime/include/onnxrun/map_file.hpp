#pragma once

#include <filesystem>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// A regular file's bytes as a uint8 tensor. Only the parts that are used are read. The tensor must
/// not be written to, and the file must not change while the tensor lives.
ONNXRUN_API Tensor map_file(const std::filesystem::path& path);

}  // namespace onnxrun
