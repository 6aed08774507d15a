#include "ops/common/channels_last.hpp"

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"

namespace onnxrun {

Attributes to_channels_last(size_t rank) {
  Shape order = all_axes(rank);
  order.erase(1);
  order.push_back(1);
  return {{"perm", order}};
}

Attributes to_channels_first(size_t rank) {
  Shape order = all_axes(rank - 1);
  order.insert(1, rank - 1);
  return {{"perm", order}};
}

Shape image_shape(int64_t batch, const Shape& spatial, int64_t channels) {
  Shape shape = spatial;
  shape.insert(0, batch);
  shape.push_back(channels);
  return shape;
}

Kernel run_channels_last(Prepare& op, std::string_view name, Attributes attributes) {
  Composite graph(op);
  const bool narrow = op.dtype(0) != DType::float32;
  std::vector<ValueId> inputs;
  for (size_t input = 0; input < op.input_count(); ++input) {
    ValueId value = graph.input(input);
    if (input == 0) value = graph.add("Transpose", {value}, to_channels_last(op.rank(0)));
    inputs.push_back(narrow && value != kNoValue ? graph.cast(value, DType::float32) : value);
  }
  ValueId y = graph.add(name, std::move(inputs), std::move(attributes));
  if (narrow) y = graph.cast(y, op.dtype(0));
  return graph.finish({graph.add("Transpose", {y}, to_channels_first(op.rank(0)))});
}

}  // namespace onnxrun
