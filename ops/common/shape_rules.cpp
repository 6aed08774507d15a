#include "ops/common/shape_rules.hpp"

#include <algorithm>

#include "runtime/values/convert.hpp"

namespace onnxrun {

AxisRule reduced_axes(const Node& node, const Graph& /*graph*/) {
  const bool has_list = !node.attributes.has("axis");
  return {.kind = has_list ? AxisRule::Kind::axes : AxisRule::Kind::axis,
          .argument = static_cast<uint8_t>(has_list ? 1 : 0),
          .drops_axes = node.attributes.integer("keepdims") == 0,
          .growth = 1.0F / 16};
}

AxisRule softmax_axes(const Node& node, const Graph& /*graph*/) {
  return {.kind = node.version < 13 ? AxisRule::Kind::fixed : AxisRule::Kind::axis};
}

Shape of_rank(size_t rank) { return Shape::filled(rank, kUnknown); }

Shape shape_or(const Infer& op, size_t input, size_t rank) {
  return op.has_input(input) && op.has_rank(input) ? op.shape(input) : of_rank(rank);
}

int64_t integer_in(const Infer& op, size_t input) {
  // The least integers must not pass for symbols.
  if (op.is_known(input)) return std::max(to_integer(op.read(input)), kUnknown + 1);
  return op.has_elements(input) && op.count(input) == 1 ? op.list(input)[0] : kUnknown;
}

Shape nchw(int64_t batch, int64_t channels, const Shape& spatial) {
  Shape shape{batch, channels};
  shape.append(spatial);
  return shape;
}

}  // namespace onnxrun
