#pragma once

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace onnxrun {

/// The number that all of `text` spells, as std::from_chars reads it.
template <class T, class... Base>
std::optional<T> parse_number(std::string_view text, Base... base) {
  T value{};
  const char* end = text.data() + text.size();
  if constexpr (requires { std::from_chars(end, end, value, base...); }) {
    const auto parsed = std::from_chars(text.data(), end, value, base...);
    if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  } else {
    // Before version 20, libc++ reads only integers. strtod would also take spaces and hexadecimal.
    if (text.empty() || text[0] == '+' || text.find_first_of(" \t\n\v\f\rxX") != text.npos) {
      return std::nullopt;
    }
    const std::string terminated(text);
    char* stop = nullptr;
    errno = 0;
    value = static_cast<T>(std::strtod(terminated.c_str(), &stop));
    const bool out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
    if (out_of_range || stop != terminated.c_str() + text.size()) return std::nullopt;
  }
  return value;
}

}  // namespace onnxrun
