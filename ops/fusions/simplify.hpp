#pragma once

#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// The general rewrites, in one sweep: folds constants, merges common subexpressions, drops
/// Identity and dead code, hands constants down to bodies, and inlines an If on a known condition.
void simplify(Graph& graph, const Registry& registry);

}  // namespace onnxrun
