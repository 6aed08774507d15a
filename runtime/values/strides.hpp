#pragma once

#include "onnxrun/shape.hpp"

namespace onnxrun {

/// The distance in elements between neighbours along each axis of a dense tensor.
Shape strides_of(const Shape& shape);

}  // namespace onnxrun
