#pragma once

#include <algorithm>
#include <cstdint>

#include "onnxrun/dtype.hpp"
#include "onnxrun/shape.hpp"
#include "runtime/base/fail.hpp"

namespace onnxrun {

/// shape.elements(), for a tensor that is to exist. Where addresses have 32 bits, it also makes
/// sure that no product of some of the dimensions and the element's size overflows a size_t.
inline size_t element_count(DType dtype, const Shape& shape) {
  const int64_t count = shape.elements();
  if constexpr (sizeof(size_t) < sizeof(int64_t)) {
    int64_t bytes = std::max<int64_t>(size_of(dtype), 1);
    for (const int64_t size : shape) bytes *= std::max<int64_t>(size, 1);
    require(bytes <= PTRDIFF_MAX, ErrorCode::out_of_memory,
            "out of memory: {}{} is beyond the 2 GB that a tensor may take here", dtype, shape);
  }
  return count;
}

/// The size of a part of a kernel's scratch. Where addresses have 32 bits, it makes sure that
/// neither this product nor the sum of four such overflows.
template <class... Factors>
size_t checked_product(Factors... factors) {
  if constexpr (sizeof(size_t) < sizeof(int64_t)) {
    require((static_cast<double>(factors) * ...) < SIZE_MAX / 4, ErrorCode::out_of_memory,
            "out of memory: it needs over 1 GB of scratch");
  }
  return (static_cast<size_t>(factors) * ...);
}

}  // namespace onnxrun
