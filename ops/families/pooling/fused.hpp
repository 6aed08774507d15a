#pragma once

#include <string_view>

#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// The float32 operators on channels-last images, with the attributes of ONNX's.
inline constexpr std::string_view kFusedMaxPool = "onnxrun:MaxPool";
inline constexpr std::string_view kFusedAveragePool = "onnxrun:AveragePool";
inline constexpr std::string_view kFusedLrn = "onnxrun:LRN";
/// A shuffle of channels-last channels. The other inputs are the shapes of the Reshapes it
/// replaces.
inline constexpr std::string_view kFusedShuffle = "onnxrun:Shuffle";

/// The shape of the result of any pool over channels-last images.
Shape pooled_nhwc_shape(const Infer& op);

}  // namespace onnxrun
