#pragma once

// Float convolution and pooling work on [batch, spatial..., channels], where ONNX has [batch,
// channels, spatial...]. Transposes go around each such node, and most cancel.

#include <string_view>
#include <vector>

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// The attributes of the Transposes, for tensors of at least two axes.
Attributes to_channels_last(size_t rank);
Attributes to_channels_first(size_t rank);

/// [batch, spatial..., channels].
Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels);

/// A kernel that runs the channels-last operator `name` in float32 on the node's inputs. The row
/// must list it and Transpose.
Kernel run_channels_last(Prepare& op, std::string_view name, Attributes attributes);

}  // namespace onnxrun
