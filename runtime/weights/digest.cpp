#include "runtime/weights/digest.hpp"

#include <array>

#include "runtime/base/x86.hpp"
#include "runtime/values/file_view.hpp"
#include "runtime/weights/xxh3.hpp"

namespace onnxrun {
namespace {

[[gnu::noinline]] Digest hash(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  const bool has_avx2 = x86_level() >= X86Level::avx2;
#else
  const bool has_avx2 = false;
#endif
  const auto [low, high] = (has_avx2 ? xxh3_with_avx2 : xxh3)(bytes.data(), bytes.size());
  return {low, high};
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
