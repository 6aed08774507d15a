#include "runtime/weights/digest.hpp"

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1
#include <xxhash.h>

#include <array>

#include "runtime/values/file_view.hpp"

namespace onnxrun {
namespace {

[[gnu::noinline]] Digest hash(std::span<const std::byte> bytes) {
  const XXH128_hash_t result = XXH3_128bits(bytes.data(), bytes.size());
  return {result.low64, result.high64};
}

}  // namespace

Digest& Digest::add(std::span<const std::byte> bytes) { return add(hash(bytes)); }

Digest& Digest::add(const Digest& other) {
  const std::array both{*this, other};
  return *this = hash(std::as_bytes(std::span(both)));
}

Digest& Digest::add_elements(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.data<std::string>()) add(text);
  } else {
    read_in_pieces(tensor, [this](std::span<const std::byte> piece) { add(piece); });
  }
  return *this;
}

}  // namespace onnxrun
