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

}  // namespace onnxrun
