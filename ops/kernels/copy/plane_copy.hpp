#pragma once

// The two innermost loops of a StridedCopy.

#include <cstddef>
#include <cstdint>

#include "onnxrun/dtype.hpp"

namespace onnxrun {

/// One loop of a copy: its trip count, and how far each trip moves in the source and the target.
struct CopyAxis {
  int64_t count;
  int64_t source;
  int64_t target;
};

/// Rows by columns of runs of `bytes` bytes each. The strides are in bytes too.
struct Plane {
  CopyAxis rows;
  CopyAxis columns;
  int64_t bytes;
};

using PlaneCopy = void (*)(const Plane& plane, const std::byte* source, std::byte* target);

/// The fastest way to copy a plane. It stays right when the counts shrink.
PlaneCopy choose_plane_copy(DType dtype, const Plane& plane);

}  // namespace onnxrun
