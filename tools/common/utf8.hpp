#pragma once

// On Windows, std::filesystem takes narrow text to be in the system's code page.

#include <filesystem>
#include <string>

namespace onnxrun {

inline std::filesystem::path utf8_path(const std::string& text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string utf8_text(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace onnxrun
