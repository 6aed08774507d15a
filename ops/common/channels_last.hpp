#pragma once

// Float convolution and pooling work on [batch, spatial..., channels], where ONNX has [batch,
// channels, spatial...]. Transposes go around each such node, and most cancel.

#include <string_view>
#include <vector>

#include "runtime/executor/context.hpp"
#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// The order of axes that turns NCHW into NHWC, for at least two axes, and the one that undoes it.
Shape to_nhwc(size_t rank);
Shape to_nchw(size_t rank);

/// Transposes an NCHW image to NHWC, has `add` add the nodes that work on that, and returns their
/// result in NCHW.
ValueId add_in_nhwc(Builder& graph, ValueId image, size_t rank, FunctionRef<ValueId(ValueId)> add);
/// The same for one of our operators that compute in float32; see add_in_float.
ValueId add_in_nhwc(Builder& graph, size_t rank, std::string_view op, std::vector<ValueId> inputs,
                    Attributes attributes);

/// [batch, spatial..., channels].
Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels);

/// A kernel that runs the channels-last operator `name` in float32 on the node's inputs. The row
/// must list it and Transpose.
Kernel run_channels_last(Prepare& op, std::string_view name, Attributes attributes);

}  // namespace onnxrun
