// The operators that were experimental until opset 10, which early converters from Caffe2, Core ML
// and CNTK wrote. Each is a few of today's.

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

ValueId times(Composite& graph, const Prepare& op, ValueId x, std::string_view attribute) {
  return graph.add("Mul", {x, graph.scalar(op.attributes().real(attribute), op.dtype(0))});
}

Kernel scale(Prepare& op) {
  Composite graph(op);
  return graph.finish({times(graph, op, graph.input(0), "scale")});
}

Kernel affine(Prepare& op) {
  Composite graph(op);
  const ValueId beta = graph.scalar(op.attributes().real("beta"), op.dtype(0));
  return graph.finish({graph.add("Add", {times(graph, op, graph.input(0), "alpha"), beta})});
}

// alpha * f(beta * x)
Kernel scaled_activation(Prepare& op) {
  Composite graph(op);
  const std::string_view f = op.node().op == "ScaledTanh" ? "Tanh" : "Softplus";
  const ValueId y = graph.add(f, {times(graph, op, graph.input(0), "beta")});
  return graph.finish({times(graph, op, y, "alpha")});
}

const Shape& image_shape(const Infer& op) {
  require(op.rank(0) == 4, "the input must be [N,C,H,W], not {}", op.shape(0));
  return op.shape(0);
}

Kernel image_scaler(Prepare& op) {
  const int64_t channels = image_shape(op)[1];
  const std::span<const float> bias = op.attributes().reals("bias");
  require(bias.empty() || bias.size() == channels, "bias has {} values for {} channels",
          bias.size(), channels);
  Composite graph(op);
  const ValueId y = times(graph, op, graph.input(0), "scale");
  if (bias.empty()) return graph.finish({y});
  const ValueId offsets = graph.constant(Tensor::of(bias, {channels, 1, 1}).cast(op.dtype(0)));
  return graph.finish({graph.add("Add", {y, offsets})});
}

// `border` is (left, top, right, bottom). `scale`, if given, is the result's (height, width).
Shape cropped_shape(const Infer& op) {
  const Shape& x = image_shape(op);
  const std::span<const int64_t> border = op.attributes().integers("border");
  const std::span<const int64_t> size = op.attributes().integers("scale");
  require(border.size() == 4 && (size.empty() || size.size() == 2),
          "border must have 4 values and scale 2, but they are {} and {}", border, size);
  Shape shape = x;
  for (const size_t axis : {2, 3}) {
    const auto crop_axis = [&](int64_t whole) {
      const int64_t before = border[3 - axis];
      const int64_t after = border[5 - axis];
      require(before >= 0 && after >= 0 && before <= whole - after,
              "the border {} does not fit the input {}", border, x);
      const int64_t length = size.empty() ? whole - before - after : size[axis - 2];
      require(length >= 0 && length <= whole - before,
              "a crop of {} within the border {} does not fit the input {}", size, border, x);
      return length;
    };
    shape[axis] = computed(crop_axis, x[axis]);
  }
  return shape;
}

Kernel crop(Prepare& op) {
  const Shape shape = cropped_shape(op);
  const std::span<const int64_t> border = op.attributes().integers("border");
  Composite graph(op);
  const ValueId rows = graph.slice(graph.input(0), 2, border[1], border[1] + shape[2]);
  return graph.finish({graph.slice(rows, 3, border[0], border[0] + shape[3])});
}

Shape sliced_shape(const Infer& op) { return of_rank(op.rank(0)); }

Kernel dynamic_slice(Prepare& op) {
  Composite graph(op);
  return graph.finish(
      {graph.add("Slice", {graph.input(0), graph.input(1), graph.input(2), graph.input(3)})});
}

Shape filled_shape(const Infer& op) {
  const Attributes& attributes = op.attributes();
  if (!op.has_input(0)) return Shape(attributes.integers("shape"));
  Shape shape = attributes.integer("input_as_shape") != 0 ? op.list(0) : op.shape(0);
  shape.append(Shape(attributes.integers("extra_shape")));
  return shape;
}

Kernel given_tensor_fill(Prepare& op) {
  const Shape shape = filled_shape(op);
  Composite graph(op);
  return graph.finish({graph.reshape(graph.constant(op.attributes().tensor("values")), shape)});
}

// ONNX Runtime leaves these in a model that it optimised for a GPU.
Kernel copy_between_devices(Prepare& op) {
  op.view(0, 0, op.shape(0));
  return {};
}

constexpr OpRow kRows[] = {
    {"Affine", {1}, affine, kComputesLikeInput, "Mul Add"},
    {"Crop", {1}, crop, {shaped<cropped_shape>}, "Slice"},
    {"DynamicSlice", {1}, dynamic_slice, {shaped<sliced_shape>}, "Slice"},
    {"GivenTensorFill", {1}, given_tensor_fill, {shaped<filled_shape, 0>}, "Reshape"},
    {"ImageScaler", {1}, image_scaler, kComputesLikeInput, "Mul Add"},
    {"MemcpyFromHost", {1}, copy_between_devices, kLikeInput},
    {"MemcpyToHost", {1}, copy_between_devices, kLikeInput},
    {"ParametricSoftplus", {1}, scaled_activation, kComputesLikeInput, "Mul Softplus"},
    {"Scale", {1}, scale, kComputesLikeInput, "Mul"},
    {"ScaledTanh", {1}, scaled_activation, kComputesLikeInput, "Mul Tanh"},
};

}  // namespace

std::span<const OpRow> legacy_ops() { return selected<kRows>(); }

}  // namespace onnxrun
