#pragma once

#include "onnxrun/tensor.hpp"

namespace onnxrun {

/// An uninitialised tensor of numbers that is about to be written whole, and then read for long.
/// Supplying memory is most of what a load takes, so these lie side by side and share huge pages.
Tensor allocate_weights(DType dtype, const Shape& shape);
/// The same with one axis.
inline Tensor allocate_weights(DType dtype, uint64_t count) {
  return allocate_weights(dtype, Shape{static_cast<int64_t>(count)});
}

}  // namespace onnxrun
