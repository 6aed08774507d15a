#pragma once

#include "runtime/graph/graph.hpp"

namespace onnxrun {

/// The part of a list with an entry for each axis that a Shape node reports.
Shape reported_axes(const Node& shape, const Shape& list);

}  // namespace onnxrun
