#pragma once

// The numbers in the headers of binary files.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "text.hpp"

namespace onnxrun::cli {

/// So many bytes of a file, which must have them.
inline std::string_view bytes_at(std::string_view file, uint64_t at, uint64_t size) {
  if (at > file.size() || size > file.size() - at) refuse("it is damaged or cut short");
  return file.substr(at, size);
}

inline uint64_t number_at(std::string_view file, uint64_t at, size_t size) {
  uint64_t number = 0;
  int shift = -8;
  for (const unsigned char byte : bytes_at(file, at, size))
    number |= uint64_t{byte} << (shift += 8);
  return number;
}

struct Field {
  size_t size;
  uint64_t number;
};

inline std::string packed(std::initializer_list<Field> fields) {
  std::string bytes;
  for (const auto [size, number] : fields) {
    for (size_t i = 0; i < size; ++i) bytes += static_cast<char>(number >> (8 * i));
  }
  return bytes;
}

}  // namespace onnxrun::cli
