#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// A 128-bit hash of all that was added, in order. It guards against accidents, not forgery.
struct Digest {
  Digest& add(std::span<const std::byte> bytes);
  Digest& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  Digest& add(int64_t number) { return add(std::as_bytes(std::span(&number, 1))); }
  Digest& add(const Digest& other);
  Digest& add_elements(const Tensor& tensor);

  auto operator<=>(const Digest&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm

  uint64_t low = 0;
  uint64_t high = 0;
};

}  // namespace onnxrun
