#pragma once

#include "runtime/passes/editor.hpp"

namespace onnxrun {

/// Mends PyTorch's export of the phase of a spectrum. Unlike the other passes this changes a
/// result, so it also runs on a graph that is not to be optimised.
void mend_phases(Graph& graph, const Registry& registry);

}  // namespace onnxrun
