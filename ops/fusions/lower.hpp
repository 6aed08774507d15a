#pragma once

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Replaces the operators of common/lowering.hpp by their parts, where enough is known.
void lower_operators(Graph& graph, const Registry& registry);

}  // namespace onnxrun
