#include "ops/common/arguments.hpp"

#include <numeric>

#include "runtime/values/convert.hpp"

namespace onnxrun {

Shape to_list(const Tensor& tensor) {
  require(tensor.rank() <= 1 && tensor.size() <= kMaxRank,
          "expected a list of at most {} integers, not a tensor of shape {}", kMaxRank,
          tensor.shape());
  Shape list = Shape::filled(tensor.size(), 0);
  convert(tensor.dtype(), tensor.bytes(), DType::int64, list.begin(), list.size());
  return list;
}

Shape read_list(Prepare& op, size_t input, std::string_view attribute) {
  return op.has_input(input) ? to_list(op.read(input)) : Shape(op.attributes().integers(attribute));
}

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

Shape permuted(const Shape& list, const Shape& order) {
  Shape result = order;
  for (int64_t& entry : result) entry = list[entry];
  return result;
}

}  // namespace onnxrun
