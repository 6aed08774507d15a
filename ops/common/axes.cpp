#include "ops/common/axes.hpp"

#include <algorithm>

#include "runtime/base/fail.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Shape resolve_axes(std::span<const int64_t> axes, size_t rank) {
  const Shape resolved = resolve_axis_set(axes, rank);
  require(resolved.size() == axes.size(), "the axes {} name an axis twice", axes);
  return resolved;
}

Shape resolve_axis_set(std::span<const int64_t> axes, size_t rank) {
  Shape resolved;
  for (const int64_t axis : axes) {
    const auto index = static_cast<int64_t>(resolve_axis(axis, rank));
    if (std::ranges::count(resolved, index) == 0) resolved.push_back(index);
  }
  return resolved;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& dim = result[result.size() - shorter.size() + axis];
    const int64_t other = shorter[axis];
    if (dim == other || other == 1) continue;
    require(dim == 1 || may_equal(dim, other), "cannot broadcast shapes {} and {}", a, b);
    // Of two unknown sizes, either may be the 1.
    dim = dim == 1 || is_known(other) ? other : is_known(dim) ? dim : either(dim, other);
  }
  return result;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t dim, int64_t wanted) { return dim == 1 || may_equal(dim, wanted); });
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  require(broadcasts_to(shape, target), "cannot broadcast shape {} to {}", shape, target);
  Shape strides = Shape::filled(target.size(), 0);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1) strides[target.size() - shape.size() + axis] = stride;
  }
  return strides;
}

bool advance(Shape& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0; index[axis] = 0) {
    if (++index[axis] < shape[axis]) return true;
  }
  return false;
}

int64_t offset_of(int64_t position, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0 && position > 0; position /= shape[axis]) {
    offset += position % shape[axis] * strides[axis];
  }
  return offset;
}

}  // namespace onnxrun
