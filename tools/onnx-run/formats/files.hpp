#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string_view>

#include "onnxrun/tensor.hpp"

namespace onnxrun::cli {

/// In lower case, such as ".jpg".
std::string extension_of(const std::filesystem::path& path);

/// A file's bytes, as a tensor so that a reader can share them. "-" is standard input.
Tensor read_file(const std::filesystem::path& path);

/// Reports a failure through the stream's state.
using Writer = std::function<void(std::ostream& file)>;
/// The file appears whole or not at all.
void write_file(const std::filesystem::path& path, const Writer& write);
/// Likewise, with the parts one after another.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

inline std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {tensor.bytes(), tensor.byte_size()};
}

inline std::string_view chars_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace onnxrun::cli
