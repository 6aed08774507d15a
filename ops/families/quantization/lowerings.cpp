// ONNX's integer products and ONNX Runtime's quantised operators, as the integer nodes of fused.hpp
// or as a float operator between DequantizeLinear and QuantizeLinear.

#include "ops/common/channels_last.hpp"
#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/batched_product.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

constexpr size_t kNone = ~size_t{0};

/// These inputs in the order of IntegerInput, with the scales in float32.
std::vector<ValueId> pick(Lowering& op, std::initializer_list<size_t> indices) {
  std::vector<ValueId> picked;
  for (const size_t i : indices) picked.push_back(is_float(op.dtype(i)) ? op.real(i) : op.input(i));
  return picked;
}

Outputs mat_mul_integer(Lowering& op) {
  return {op.graph.add(kIntegerMatMul, pick(op, {0, kNone, 2, 1, kNone, 3}))};
}

Outputs q_linear_mat_mul(Lowering& op) {
  if (is_8_bit(op.dtype(0)) && is_8_bit(op.dtype(3)) && is_8_bit(op.dtype(7))) {
    return {op.graph.add(kIntegerMatMul, pick(op, {0, 1, 2, 3, 4, 5, 6, 7}))};
  }
  // Float8 operands have no integer form.
  if (!op.has_rank(1) || !op.has_rank(2)) return {};
  const auto by_row = [&](size_t input) {
    const bool varies = op.rank(input) == 1 && op.shape(input)[0] != 1;
    return varies ? op.with_list("Unsqueeze", op.real(input), {1}) : op.real(input);
  };
  const ValueId sums = op.apply("MatMul", op.apply("Sub", op.real(0), by_row(2)),
                                op.apply("Sub", op.real(3), op.real(5)));
  const ValueId y = op.apply("Mul", sums, op.apply("Mul", by_row(1), op.real(4)));
  return {op.apply("QuantizeLinear", y, op.real(6), op.input(7))};
}

Outputs convolution(Lowering& op) {
  const bool scaled = op.node.op == "QLinearConv";
  const size_t filters = scaled ? 3 : 1;
  if (!op.has_rank(filters)) return {};
  require(op.rank(filters) >= 3, "the weights need a spatial axis");
  std::vector<ValueId> inputs =
      scaled ? pick(op, {0, 1, 2, 3, 4, 5, 6, 7, 8}) : pick(op, {0, kNone, 2, 1, kNone, 3});
  return {add_in_nhwc(op.graph, inputs[0], op.rank(filters), [&](ValueId image) {
    inputs[0] = image;
    return op.graph.add(kIntegerConv, std::move(inputs), op.attributes);
  })};
}

Outputs gemm(Lowering& op) {
  std::vector<ValueId> in = pick(op, {0, 1, 2, 3, 4, 5, 7, 8, 6});
  if (op.attributes.integer("transA") != 0) in[0] = op.apply("Transpose", in[0]);
  in[kDataScale] = op.times(in[kDataScale], op.attributes.real("alpha"));
  if (in[kResultScale] != kNoValue && in[kResultZero] == kNoValue) {
    in[kDataScale] = op.apply("Div", in[kDataScale], in[kResultScale]);
  }
  const int64_t transposed = op.attributes.integer("transB");
  return {op.graph.add(kIntegerMatMul, std::move(in), {{"transposed", transposed}})};
}

/// Both scales broadcast against the result, so a vector scales columns whichever input it is:
/// ONNX Runtime's optimiser writes the two in either order.
Outputs scaled_product(Lowering& op) {
  std::vector<ValueId> in = pick(op, {0, 2, 4, 1, 3, 5, kNone, kNone, kNone, 6});
  if (!op.has_rank(2) || op.rank(2) > 0) {
    in[kWeightScale] = op.apply("Mul", in[kDataScale], in[kWeightScale]);
    in[kDataScale] = op.number(1);
  }
  return {op.graph.cast(op.graph.add(kIntegerMatMul, std::move(in)), op.dtype(2))};
}

Outputs dynamic_product(Lowering& op) {
  std::vector<ValueId> in = pick(op, {kNone, kNone, kNone, 1, 2, 3, kNone, kNone, kNone, 4});
  std::ranges::copy(op.graph.add_many(3, "DynamicQuantizeLinear", {op.input(0)}), in.begin());
  return {op.graph.add(kIntegerMatMul, std::move(in))};
}

/// The name of the standard operator, which is what follows `prefix`.
std::string_view name_after(const Lowering& op, std::string_view prefix = "com.microsoft:QLinear") {
  return std::string_view(op.node.op).substr(prefix.size());
}

Outputs standard(Lowering& op) {
  return {op.graph.add(name_after(op, "com.microsoft:"), {op.input(0), op.input(1), op.input(2)},
                       op.attributes)};
}

/// An input, by the scale and the zero point after it.
ValueId dequantized(Lowering& op, size_t input) {
  return op.apply("DequantizeLinear", op.input(input), op.input(input + 1), op.input(input + 2));
}

/// By the input `scale` and the zero point after it. Without that, the type is the first input's.
Outputs quantized(Lowering& op, ValueId y, size_t scale) {
  const ValueId zero =
      op.has_input(scale + 1) ? op.input(scale + 1) : op.graph.scalar(0, op.dtype(0));
  return {op.apply("QuantizeLinear", y, op.input(scale), zero)};
}

Outputs binary(Lowering& op) {
  return quantized(op, op.apply(name_after(op), dequantized(op, 0), dequantized(op, 3)), 6);
}

Outputs where(Lowering& op) {
  return quantized(op, op.apply("Where", op.input(0), dequantized(op, 1), dequantized(op, 4)), 7);
}

Outputs concat(Lowering& op) {
  const size_t count = op.node.inputs.size();
  require(count % 3 == 2, "each part needs a scale and a zero point, but there are {} inputs",
          count);
  std::vector<ValueId> parts;
  for (size_t input = 2; input < count; input += 3) parts.push_back(dequantized(op, input));
  return quantized(op, op.graph.add("Concat", std::move(parts), op.attributes), 0);
}

Outputs unary(Lowering& op) {
  const bool in_nhwc = op.attributes.integer_or("channels_last", 0) != 0;
  if (in_nhwc && !op.has_rank(0)) return {};
  require(!in_nhwc || op.rank(0) >= 3, "the input needs a spatial axis");
  const Attributes attributes = op.attributes_without("channels_last opset");
  ValueId y = dequantized(op, 0);
  if (op.attributes.integer_or("opset", 13) < 13) {
    // Before opset 13, Softmax spans all the axes from `axis` on.
    y = op.apply("Softmax", op.graph.add("Flatten", {y}, attributes));
    return quantized(op, op.shaped_like(y, op.input(0)), 3);
  }
  if (in_nhwc) y = op.graph.transpose(y, to_nchw(op.rank(0)));
  y = op.graph.add(name_after(op), {y}, attributes);
  return quantized(op, in_nhwc ? op.graph.transpose(y, to_nhwc(op.rank(0))) : y, 3);
}

template <size_t kWeights>
void infer_product(const Infer& op) {
  op.output(0, matmul_shape(op.shape(0), op.shape(kWeights)));
}

template <size_t kWeights>
void infer_convolution(const Infer& op) {
  if (const auto shape = convolved_shape(op, kWeights, false)) op.output(0, *shape);
}

constexpr OpRow at(Versions versions, OpRow row) {
  row.versions = versions;
  return row;
}

constexpr OpRow kRows[] = {
    at({10},
       lowered<mat_mul_integer>("MatMulInteger", "onnxrun:IntegerMatMul", {infer_product<1>})),
    at({10}, lowered<convolution>("ConvInteger", "onnxrun:IntegerConv Transpose",
                                  {.shape = infer_convolution<1>, .any_rank = true})),
    at({10}, lowered<convolution>("QLinearConv", "onnxrun:IntegerConv Transpose",
                                  {.shape = infer_convolution<3>, .any_rank = true})),
    at({10, 21},
       lowered<q_linear_mat_mul>(
           "QLinearMatMul", "Cast onnxrun:IntegerMatMul MatMul Mul QuantizeLinear Sub Unsqueeze",
           {infer_product<3>})),
    lowered<standard>("com.microsoft:QuantizeLinear", "QuantizeLinear", kLikeInput),
    lowered<standard>("com.microsoft:DequantizeLinear", "DequantizeLinear", kLikeInput),
    lowered<gemm>("com.microsoft:QGemm", "onnxrun:IntegerMatMul Div Mul Transpose"),
    lowered<scaled_product>("com.microsoft:MatMulIntegerToFloat", "onnxrun:IntegerMatMul Mul",
                            {infer_product<1>}),
    lowered<dynamic_product>("com.microsoft:DynamicQuantizeMatMul",
                             "onnxrun:IntegerMatMul DynamicQuantizeLinear", {infer_product<1>}),
    lowered<binary>("com.microsoft:QLinearAdd", "DequantizeLinear QuantizeLinear Add"),
    lowered<binary>("com.microsoft:QLinearMul", "DequantizeLinear QuantizeLinear Mul"),
    lowered<where>("com.microsoft:QLinearWhere", "DequantizeLinear QuantizeLinear Where"),
    lowered<concat>("com.microsoft:QLinearConcat", "DequantizeLinear QuantizeLinear Concat"),
    lowered<unary>("com.microsoft:QLinearSigmoid", "DequantizeLinear QuantizeLinear Sigmoid",
                   kLikeInput),
    lowered<unary>("com.microsoft:QLinearLeakyRelu", "DequantizeLinear QuantizeLinear LeakyRelu",
                   kLikeInput),
    lowered<unary>("com.microsoft:QLinearSoftmax",
                   "DequantizeLinear QuantizeLinear Softmax Flatten Reshape Shape", kLikeInput),
    lowered<unary>("com.microsoft:QLinearAveragePool",
                   "DequantizeLinear QuantizeLinear AveragePool Transpose"),
    lowered<unary>("com.microsoft:QLinearGlobalAveragePool",
                   "DequantizeLinear QuantizeLinear GlobalAveragePool Transpose"),
};

}  // namespace

std::span<const OpRow> lowered_quantized_ops() { return selected<kRows>(); }

}  // namespace onnxrun
