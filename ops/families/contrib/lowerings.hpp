#pragma once

#include <vector>

#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// False also for a program's own operator of the same name.
bool has_lowering(const Node& node);

/// Spells such a com.microsoft operator in standard ones, on `inputs` of the element type `dtype`,
/// and returns its outputs.
std::vector<ValueId> lower_contrib(Builder& graph, const Node& node, std::vector<ValueId> inputs,
                                   DType dtype);

}  // namespace onnxrun
