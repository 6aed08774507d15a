#pragma once

// Passes that save copies.

#include "runtime/graph/graph.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// Drops Transposes that permute nothing, and merges those that follow or repeat one another.
void merge_transposes(Graph& graph, const Registry& registry);

/// Also lets whole regions of operators that do not mind the order of their axes work in another
/// order, wherever that leaves less to transpose at the region's border.
void cancel_transposes(Graph& graph, const Registry& registry);

/// Skips reshaping ahead of a Reshape, flattens nested Concats, and makes one copy of a chain of
/// operators that only rearrange. The chain's Transposes are then hidden from later passes.
void fuse_moves(Graph& graph, const Registry& registry);

/// Marks the moves whose results are only asked for their shapes, so that they copy nothing. Such
/// are left behind where a fused node reads a move's source in its place.
void hollow_moves(Graph& graph, const Registry& registry);

}  // namespace onnxrun
