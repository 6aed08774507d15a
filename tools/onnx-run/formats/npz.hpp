#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <filesystem>
#include <span>
#include <vector>

#include "formats/zip.hpp"
#include "onnxrun/value.hpp"

namespace onnxrun::cli {

bool is_npz(const Tensor& file);
/// Each array's name, and the bytes of its .npy file.
std::vector<ZipEntry> parse_npz(const Tensor& file);
/// The values must be tensors. The file appears whole or not at all.
void write_npz(const std::filesystem::path& path, std::span<const NamedValue> values);

}  // namespace onnxrun::cli
