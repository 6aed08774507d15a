#pragma once

#include <cstdint>
#include <span>

#include "onnxrun/shape.hpp"
#include "runtime/values/strides.hpp"

namespace onnxrun {

/// An axis in [-rank, rank) as one in [0, rank); throws for any other.
size_t resolve_axis(int64_t axis, size_t rank);
/// The same for a list, which must not name an axis twice.
Shape resolve_axes(std::span<const int64_t> axes, size_t rank);
/// The same where naming an axis again changes nothing, as in a reduction. Repeats are dropped.
Shape resolve_axis_set(std::span<const int64_t> axes, size_t rank);

/// The shape that two shapes broadcast to by NumPy's rule; throws if there is none.
Shape broadcast(const Shape& a, const Shape& b);
/// Whether `shape` broadcasts to `target` without changing it, or may if sizes are unknown.
bool broadcasts_to(const Shape& shape, const Shape& target);
/// Strides for reading a dense `shape` as if it had been broadcast to `target`; throws if it can't.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// Steps `index` to the next position in `shape`, row-major. Returns false after the last.
bool advance(Shape& index, const Shape& shape);
/// The offset of the `position`-th element of `shape`, row-major, under `strides`.
int64_t offset_of(int64_t position, const Shape& shape, const Shape& strides);

/// A shape seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(const Shape& shape, size_t axis)
      : outer(shape.elements(0, axis)), length(shape[axis]), inner(shape.elements(axis + 1)) {}
  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace onnxrun
