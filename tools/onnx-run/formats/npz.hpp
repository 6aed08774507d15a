#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "onnxrun/value.hpp"

namespace onnxrun::cli {

struct NpzEntry {
  std::string name;
  /// The bytes of a .npy file.
  Tensor file;
};

bool is_npz(const Tensor& file);
std::vector<NpzEntry> parse_npz(const Tensor& file);
/// The values must be tensors. The file appears whole or not at all.
void write_npz(const std::filesystem::path& path, std::span<const NamedValue> values);

}  // namespace onnxrun::cli
