#pragma once

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// Puts each node after the producers of its inputs, and otherwise keeps the order. Throws on a
/// cycle.
void sort_nodes(Graph& graph);

/// Drops the nodes that no output needs, and the constants that nothing reads. The graph is sorted.
void remove_dead_code(Graph& graph);

}  // namespace onnxrun
