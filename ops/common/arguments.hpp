#pragma once

// Arguments that list something for each axis.

#include <string_view>

#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"

namespace onnxrun {

/// Infer::list.
inline Shape read_list(const Infer& op, size_t input, std::string_view attribute = {}) {
  return op.list(input, attribute);
}

/// 0, 1, ..., rank - 1.
Shape all_axes(size_t rank);
/// A bit for each of the axes, which are already resolved.
uint32_t axis_mask(const Shape& axes);
/// The order that undoes another.
Shape inverse(const Shape& order);
/// The list whose entry i is list[order[i]].
Shape permuted(const Shape& list, const Shape& order);

}  // namespace onnxrun
