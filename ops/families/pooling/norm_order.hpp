#pragma once

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// The attribute p of LpPool and GlobalLpPool.
inline double norm_order(const Prepare& op) {
  const double p = op.version() == 1 ? op.attributes().real("p") : op.attributes().integer("p");
  require(p > 0, "p must be positive, not {}", p);
  return p;
}

}  // namespace onnxrun
