// The operators that were experimental until opset 10, which early converters from Caffe2, Core ML
// and CNTK wrote. Each is a few of today's.

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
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

const Shape& image_shape(const Prepare& op) {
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
Kernel crop(Prepare& op) {
  const Shape& x = image_shape(op);
  const std::span<const int64_t> border = op.attributes().integers("border");
  const std::span<const int64_t> size = op.attributes().integers("scale");
  require(border.size() == 4 && (size.empty() || size.size() == 2),
          "border must have 4 values and scale 2, but they are {} and {}", border, size);
  Composite graph(op);
  ValueId y = graph.input(0);
  for (const size_t axis : {2, 3}) {
    const int64_t before = border[3 - axis];
    const int64_t after = border[5 - axis];
    require(before >= 0 && after >= 0 && before <= x[axis] - after,
            "the border {} does not fit the input {}", border, x);
    const int64_t length = size.empty() ? x[axis] - before - after : size[axis - 2];
    require(length >= 0 && length <= x[axis] - before,
            "a crop of {} within the border {} does not fit the input {}", size, border, x);
    y = graph.slice(y, axis, before, before + length);
  }
  return graph.finish({y});
}

Kernel dynamic_slice(Prepare& op) {
  Composite graph(op);
  return graph.finish(
      {graph.add("Slice", {graph.input(0), graph.input(1), graph.input(2), graph.input(3)})});
}

Kernel given_tensor_fill(Prepare& op) {
  const Attributes& attributes = op.attributes();
  Shape shape(attributes.integers("shape"));
  if (op.has_input(0)) {
    shape = attributes.integer("input_as_shape") != 0 ? read_list(op, 0) : op.shape(0);
    shape.append(Shape(attributes.integers("extra_shape")));
  }
  Composite graph(op);
  return graph.finish({graph.reshape(graph.constant(attributes.tensor("values")), shape)});
}

// ONNX Runtime leaves these in a model that it optimised for a GPU.
Kernel copy_between_devices(Prepare& op) {
  op.view(0, 0, op.shape(0));
  return {};
}

constexpr OpRow kRows[] = {
    {"Affine", {1}, affine, Purity::pure, "Mul Add"},
    {"Crop", {1}, crop, Purity::pure, "Slice"},
    {"DynamicSlice", {1}, dynamic_slice, Purity::pure, "Slice"},
    {"GivenTensorFill", {1}, given_tensor_fill, Purity::pure, "Reshape"},
    {"ImageScaler", {1}, image_scaler, Purity::pure, "Mul Add"},
    {"MemcpyFromHost", {1}, copy_between_devices},
    {"MemcpyToHost", {1}, copy_between_devices},
    {"ParametricSoftplus", {1}, scaled_activation, Purity::pure, "Mul Softplus"},
    {"Scale", {1}, scale, Purity::pure, "Mul"},
    {"ScaledTanh", {1}, scaled_activation, Purity::pure, "Mul Tanh"},
};

}  // namespace

std::span<const OpRow> legacy_ops() { return selected<kRows>(); }

}  // namespace onnxrun
