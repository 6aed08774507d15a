#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace onnxrun::ort_abi {

using Entries = std::map<std::string, std::string, std::less<>>;

/// Null if there is no such key.
const char* find_entry(const Entries& entries, std::string_view key);
/// Fails for an empty key.
void set_entry(Entries& entries, std::string_view key, std::string_view value);

}  // namespace onnxrun::ort_abi

/// Entries that can also be read as two C arrays.
struct OrtKeyValuePairs {
  explicit OrtKeyValuePairs(onnxrun::ort_abi::Entries initial = {});
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  void update_arrays();

  onnxrun::ort_abi::Entries entries;
  std::vector<const char*> keys;
  std::vector<const char*> values;
};
