#include "ops/common/arguments.hpp"

#include <numeric>

namespace onnxrun {

Shape all_axes(size_t rank) {
  Shape axes = Shape::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

uint32_t axis_mask(const Shape& axes) {
  uint32_t mask = 0;
  for (const int64_t axis : axes) mask |= uint32_t{1} << axis;
  return mask;
}

Shape inverse(const Shape& order) {
  Shape result = order;
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

Shape permuted(const Shape& list, const Shape& order) {
  Shape result = order;
  for (int64_t& entry : result) entry = list[entry];
  return result;
}

}  // namespace onnxrun
