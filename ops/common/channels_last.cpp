#include "ops/common/channels_last.hpp"

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/widened.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {

Shape to_nhwc(size_t rank) {
  Shape order = all_axes(rank);
  order.erase(1);
  order.push_back(1);
  return order;
}

Shape to_nchw(size_t rank) {
  Shape order = all_axes(rank - 1);
  order.insert(1, rank - 1);
  return order;
}

ValueId add_in_nhwc(Builder& graph, ValueId image, size_t rank, FunctionRef<ValueId(ValueId)> add) {
  const ValueId result = add(graph.transpose(image, to_nhwc(rank)));
  if (!graph.shape(result)) graph.graph().set_shape(result, Shape::filled(rank, kUnknown));
  return graph.transpose(result, to_nchw(rank));
}

ValueId add_in_nhwc(Builder& graph, size_t rank, std::string_view op, std::vector<ValueId> inputs,
                    Attributes attributes) {
  return add_in_nhwc(graph, inputs[0], rank, [&](ValueId image) {
    inputs[0] = image;
    return add_in_float(graph, op, std::move(inputs), std::move(attributes));
  });
}

Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels) {
  Shape shape = spatial;
  shape.insert(0, batch);
  shape.push_back(channels);
  return shape;
}

Kernel run_channels_last(Prepare& op, std::string_view name, Attributes attributes) {
  Composite graph(op);
  return graph.finish(
      {add_in_nhwc(graph, op.rank(0), name, graph.inputs(), std::move(attributes))});
}

}  // namespace onnxrun
