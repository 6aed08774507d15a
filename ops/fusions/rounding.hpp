#pragma once

#include <string_view>

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// The operators that choose between float32 and int16 only once their shapes are known.
inline constexpr std::string_view kRoundingOps =
    "onnxrun:Conv onnxrun:Attention Attention com.microsoft:GroupQueryAttention";

/// With the precision "fast", gives those the attribute "may_round".
void allow_rounding(Graph& graph, const Registry& registry);

}  // namespace onnxrun
