// Reading and writing the strings of a tensor.

#include <algorithm>
#include <string>

#include "table.hpp"
#include "values/value.hpp"

namespace onnxrun::ort_abi {
namespace {

std::span<std::string> strings_of(const OrtValue& value) {
  Tensor tensor = value.sparse ? value.sparse->values : tensor_of(value, ORT_NOT_IMPLEMENTED);
  require(tensor.dtype() == DType::string, ORT_FAIL, "the tensor holds {}, not strings",
          name_of(tensor.dtype()));
  return tensor.data<std::string>();
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span strings = strings_of(value);
  require(index < strings.size(), ORT_INVALID_ARGUMENT,
          "the tensor has {} strings, and so no index {}", strings.size(), index);
  return strings[index];
}

size_t total_length(std::span<const std::string> strings) {
  size_t total = 0;
  for (const std::string& text : strings) total += text.size();
  return total;
}

char* buffer_for(size_t needed, void* buffer, size_t room) {
  require(room >= needed, ORT_FAIL, "{} bytes do not fit a buffer of {}", needed, room);
  return array_of(static_cast<char*>(buffer), needed).data();
}

}  // namespace

void define_string_tensors(OrtApi& api) {
  define<&OrtApi::FillStringTensor>(
      api, [](OrtValue& value, const char* const* texts, size_t count) {
        const std::span strings = strings_of(value);
        require(count == strings.size(), ORT_INVALID_ARGUMENT, "got {} strings for a tensor of {}",
                count, strings.size());
        std::ranges::transform(array_of(texts, count), strings.begin(),
                               [](const char* text) { return non_null(text, "a string"); });
      });
  define<&OrtApi::FillStringTensorElement>(
      api,
      [](OrtValue& value, std::string_view text, size_t index) { string_at(value, index) = text; });
  define<&OrtApi::GetResizedStringTensorElementBuffer>(
      api, [](OrtValue& value, size_t index, size_t length, char*& out) {
        std::string& text = string_at(value, index);
        text.resize(length);
        out = text.data();
      });

  define<&OrtApi::GetStringTensorDataLength>(
      api, [](const OrtValue& value, size_t& out) { out = total_length(strings_of(value)); });
  define<&OrtApi::GetStringTensorContent>(
      api, [](const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t count) {
        const std::span strings = strings_of(value);
        require(count == strings.size(), ORT_FAIL, "got room for {} offsets, but there are {}",
                count, strings.size());
        char* const first = buffer_for(total_length(strings), buffer, room);
        char* next = first;
        for (size_t i = 0; i < count; ++i) {
          array_of(offsets, count)[i] = next - first;
          next = std::ranges::copy(strings[i], next).out;
        }
      });
  define<&OrtApi::GetStringTensorElementLength>(
      api, [](const OrtValue& value, size_t index, size_t& out) {
        out = string_at(value, index).size();
      });
  define<&OrtApi::GetStringTensorElement>(
      api, [](const OrtValue& value, size_t room, size_t index, void* buffer) {
        const std::string& text = string_at(value, index);
        std::ranges::copy(text, buffer_for(text.size(), buffer, room));
      });
}

}  // namespace onnxrun::ort_abi
