#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// Whether two tensors have the same type, shape and bits. The elements may be unaligned.
inline bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  // An outline has no elements for external data that it could not read.
  if (a.bytes() == nullptr || b.bytes() == nullptr) return true;
  if (a.dtype() != DType::string) return std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
  return std::ranges::equal(a.data<std::string>(), b.data<std::string>());
}

}  // namespace onnxrun
