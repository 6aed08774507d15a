#pragma once

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Removes each Dropout that is known not to be training and whose mask nothing reads. Left in, it
/// would cost nothing itself, but would keep its neighbours from being fused.
void remove_idle_dropouts(Graph& graph, const Registry& registry);

}  // namespace onnxrun
