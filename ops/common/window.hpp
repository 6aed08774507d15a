#pragma once

#include "ops/kernels/window.hpp"
#include "runtime/graph/attributes.hpp"

namespace onnxrun {

// Before a run, an input may have sizes that are not known. Then only `input` and `output` hold.

/// The checked attributes alone: `output` is a copy of `input`, and auto_pad is not yet applied.
Window unsized_window(const Attributes& attributes, const Shape& input, const Shape& kernel);

/// The window of a convolution, from the attributes strides, dilations, pads and auto_pad, each of
/// which may be absent. `input` and `kernel` hold the spatial axes alone; the attribute
/// kernel_shape, if present, must agree with `kernel`.
Window sliding_window(const Attributes& attributes, const Shape& input, const Shape& kernel);

/// The same for a pooling, which also reads ceil_mode, and whose window may overhang the input.
Window pooling_window(const Attributes& attributes, const Shape& input);

/// The window that a transposed convolution is the adjoint of, so its `output` is `input` and its
/// `input` is the shape of the result. Also reads output_padding and output_shape. Pads may be
/// negative.
Window transposed_window(const Attributes& attributes, const Shape& input, const Shape& kernel);

}  // namespace onnxrun
