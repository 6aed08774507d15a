#pragma once

// Paths are UTF-8 in models, in messages and in the C API. On Windows, std::filesystem would take
// narrow text to be in the system's code page.

#include <filesystem>
#include <string>
#include <string_view>

namespace onnxrun {

inline std::filesystem::path path_from_utf8(std::string_view text) {
  return std::u8string_view(reinterpret_cast<const char8_t*>(text.data()), text.size());
}

inline std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {reinterpret_cast<const char*>(text.data()), text.size()};
}

}  // namespace onnxrun
