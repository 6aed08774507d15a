#pragma once

#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// Replaces each group of elementwise nodes with one result by an "onnxrun:Elementwise" node, whose
/// "body" attribute holds the group with its constants. See compile_chain().
void fuse_elementwise_chains(Graph& graph, const Registry& registry);

}  // namespace onnxrun
