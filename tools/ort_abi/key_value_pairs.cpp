#include "key_value_pairs.hpp"

#include "table.hpp"

OrtKeyValuePairs::OrtKeyValuePairs(onnxrun::ort_abi::Entries initial)
    : entries(std::move(initial)) {
  update_arrays();
}

void OrtKeyValuePairs::update_arrays() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

namespace onnxrun::ort_abi {

const char* find_entry(const Entries& entries, std::string_view key) {
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : found->second.c_str();
}

void set_entry(Entries& entries, std::string_view key, std::string_view value) {
  require(!key.empty(), ORT_INVALID_ARGUMENT, "the key is empty");
  entries[std::string(key)] = value;
}

void define_key_value_pairs(OrtApi& api) {
  define<&OrtApi::CreateKeyValuePairs>(api,
                                       [](OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs; });
  api.ReleaseKeyValuePairs = destroy;
  define<&OrtApi::AddKeyValuePair>(
      api, [](OrtKeyValuePairs& pairs, std::string_view key, std::string_view value) {
        set_entry(pairs.entries, key, value);
        pairs.update_arrays();
      });
  define<&OrtApi::RemoveKeyValuePair>(api, [](OrtKeyValuePairs& pairs, std::string_view key) {
    pairs.entries.erase(std::string(key));
    pairs.update_arrays();
  });
  define<&OrtApi::GetKeyValue>(api, [](const OrtKeyValuePairs& pairs, std::string_view key) {
    return find_entry(pairs.entries, key);
  });
  define<&OrtApi::GetKeyValuePairs>(api, [](const OrtKeyValuePairs& pairs, const char* const*& keys,
                                            const char* const*& values, size_t& count) {
    keys = pairs.keys.data();
    values = pairs.values.data();
    count = pairs.keys.size();
  });
}

}  // namespace onnxrun::ort_abi
