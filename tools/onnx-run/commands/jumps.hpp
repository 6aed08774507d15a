#pragma once

// Finding the nodes at which two runs part. Rounding makes them differ a little everywhere, so what
// marks a fault is an error that is far larger in a node's output than in its inputs.

#include <span>

#include "onnxrun/outline.hpp"
#include "options.hpp"
#include "values/compare.hpp"

namespace onnxrun::cli {

/// A value of the graph, from the run in question and from the reference.
struct Comparison {
  std::string name;
  Value got;
  Value expected;
};

/// Values near zero inside a real model carry the rounding errors of their larger neighbours.
inline Tolerance tolerance_inside_models(const Options& options) {
  return {options.rtol.value_or(1e-3), options.atol.value_or(1e-5)};
}

/// For example `"conv1" (Conv)`.
std::string node_text(const NodeOutline& node);

/// Lists the nodes where the error jumps, worst first. Returns whether there are any.
bool print_jumps(const GraphOutline& graph, std::span<const Comparison> comparisons);

}  // namespace onnxrun::cli
