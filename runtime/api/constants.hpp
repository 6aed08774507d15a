#pragma once

// Where the constants of a Model's graphs, and of their bodies, live once it has loaded.

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// Makes the constants independent of the model's files: copies them, or maps them from the cache.
void keep_constants(Graph& graph, WeightStore& weights);

/// The same for a graph that may never run. The constants that `in_use` lacks, such as weights that
/// it has packed, go to the cache or to a temporary file, and take no memory until they are read.
void set_constants_aside(Graph& graph, const Graph& in_use, WeightStore& weights);

}  // namespace onnxrun
