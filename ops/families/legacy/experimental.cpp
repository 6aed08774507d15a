// The operators that were experimental until opset 10, which early converters from Caffe2, Core ML
// and CNTK wrote. Each is a few of today's.

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

ValueId times(Lowering& op, ValueId x, std::string_view attribute) {
  return op.apply("Mul", x, op.graph.scalar(op.attributes.real(attribute), op.dtype(0)));
}

Outputs scale(Lowering& op) { return {times(op, op.input(0), "scale")}; }

Outputs affine(Lowering& op) {
  const ValueId beta = op.graph.scalar(op.attributes.real("beta"), op.dtype(0));
  return {op.plus(times(op, op.input(0), "alpha"), beta)};
}

// alpha * f(beta * x)
Outputs scaled_activation(Lowering& op) {
  const std::string_view f = op.node.op == "ScaledTanh" ? "Tanh" : "Softplus";
  return {times(op, op.apply(f, times(op, op.input(0), "beta")), "alpha")};
}

const Shape& as_image(const Shape& shape) {
  require(shape.size() == 4, "the input must be [N,C,H,W], not {}", shape);
  return shape;
}

Outputs image_scaler(Lowering& op) {
  if (!op.has_rank(0) || !is_known(as_image(op.shape(0))[1])) return {};
  const int64_t channels = op.shape(0)[1];
  const std::span<const float> bias = op.attributes.reals("bias");
  require(bias.empty() || bias.size() == channels, "bias has {} values for {} channels",
          bias.size(), channels);
  const ValueId y = times(op, op.input(0), "scale");
  if (bias.empty()) return {y};
  return {op.plus(y, op.graph.constant(Tensor::of(bias, {channels, 1, 1}).cast(op.dtype(0))))};
}

// `border` is (left, top, right, bottom). `scale`, if given, is the result's (height, width).
Shape cropped_shape(const Infer& op) {
  const Shape& x = as_image(op.shape(0));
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
  const ValueId starts = graph.integers({border[1], border[0]});
  const ValueId ends = graph.integers({border[1] + shape[2], border[0] + shape[3]});
  return graph.finish({graph.add("Slice", {graph.input(0), starts, ends, graph.integers({2, 3})})});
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
    lowered<affine>("Affine", "Mul Add", kComputesLikeInput),
    {"Crop", {1}, crop, {shaped<cropped_shape>}, "Slice"},
    {"DynamicSlice", {1}, dynamic_slice, {shaped<sliced_shape>}, "Slice"},
    {"GivenTensorFill", {1}, given_tensor_fill, {shaped<filled_shape, 0>}, "Reshape"},
    lowered<image_scaler>("ImageScaler", "Mul Add", kComputesLikeInput),
    {"MemcpyFromHost", {1}, copy_between_devices, kLikeInput},
    {"MemcpyToHost", {1}, copy_between_devices, kLikeInput},
    lowered<scaled_activation>("ParametricSoftplus", "Mul Softplus", kComputesLikeInput),
    lowered<scale>("Scale", "Mul", kComputesLikeInput),
    lowered<scaled_activation>("ScaledTanh", "Mul Tanh", kComputesLikeInput),
};

}  // namespace

std::span<const OpRow> legacy_ops() { return selected<kRows>(); }

}  // namespace onnxrun
