#pragma once

// Arguments that list something for each axis.

#include <string_view>

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// The elements of a tensor that lists at most kMaxRank integers.
Shape to_list(const Tensor& tensor);
/// Such a list from the input if there is one, and otherwise from the attribute that it was in the
/// operator's early versions. Empty if the node has neither.
Shape read_list(Prepare& op, size_t input, std::string_view attribute = {});

/// 0, 1, ..., rank - 1.
Shape all_axes(size_t rank);
/// A bit for each of the axes, which are already resolved.
uint32_t axis_mask(const Shape& axes);
/// The list whose entry i is list[order[i]].
Shape permuted(const Shape& list, const Shape& order);

}  // namespace onnxrun
