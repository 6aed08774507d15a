// Quantised layers of ONNX Runtime's that come down to standard operators or to our own.

#include <numeric>

#include "ops/common/channels_last.hpp"
#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/contrib/packed_blocks.hpp"
#include "ops/families/families.hpp"
#include "ops/families/quantization/fused.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

/// The input and each step's state are rounded to 8 bits, but the products are of floats.
Outputs dynamic_quantize_lstm(Lowering& op) {
  enum : size_t { kX, kW, kR, kWScale = 8, kRScale = 10 };
  Builder& graph = op.graph;
  const auto weights = [&](size_t input, size_t scale) {
    // Constants are folded while each step at most doubles them, and float16 holds every byte.
    const ValueId halves = graph.cast(graph.transpose(op.input(input), {0, 2, 1}), DType::float16);
    const auto by_row = [&](size_t i) { return op.with_list("Reshape", op.real(i), {0, -1, 1}); };
    const ValueId steps = op.apply("Sub", graph.cast(halves, DType::float32), by_row(scale + 1));
    return op.apply("Mul", steps, by_row(scale));
  };
  const Outputs x = graph.add_many(3, "DynamicQuantizeLinear", {op.input(kX)});
  std::vector<ValueId> inputs{graph.add("DequantizeLinear", x), weights(kW, kWScale),
                              weights(kR, kRScale)};
  while (inputs.size() < kWScale) inputs.push_back(op.input(inputs.size()));
  return graph.add_many(3, "onnxrun:QuantizedStateLSTM", std::move(inputs), op.attributes);
}

/// `op` with its first input and its output in NHWC.
Outputs in_nhwc(Lowering& op, size_t rank, std::string_view name, std::vector<ValueId> inputs) {
  require(rank >= 3, "an image needs a spatial axis");
  inputs[0] = op.graph.transpose(inputs[0], to_nchw(rank));
  const ValueId y = op.graph.add(name, std::move(inputs), op.attributes_without("channels_last"));
  return {op.graph.transpose(y, to_nhwc(rank))};
}

Outputs q_linear_conv(Lowering& op) {
  constexpr size_t kFilters = 3;
  if (!op.has_rank(kFilters)) return {};
  std::vector<ValueId> inputs;
  while (inputs.size() < op.node.inputs.size()) inputs.push_back(op.input(inputs.size()));
  if (op.attributes.integer("channels_last") != 0) {
    return in_nhwc(op, op.rank(kFilters), "QLinearConv", std::move(inputs));
  }
  return {op.graph.add("QLinearConv", std::move(inputs), op.attributes_without("channels_last"))};
}

Outputs nhwc_max_pool(Lowering& op) {
  return in_nhwc(op, op.attributes.integers("kernel_shape").size() + 2, "MaxPool", {op.input(0)});
}

Outputs mat_mul_integer_16(Lowering& op) {
  const auto wide = [&](size_t input) { return op.graph.cast(op.input(input), DType::int32); };
  return {op.apply("MatMul", wide(0), wide(1))};
}

/// What the nibbles of bitsandbytes stand for: FP4 over its largest value, and QLoRA's NF4.
constexpr float kLevels[2][16] = {
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, 0, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F, -0.0910500363F,
     0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F, 0.562617004F,
     0.722956836F, 1}};

/// The weights are [N, K], with a scale for each block of the flattened matrix.
Outputs mat_mul_bnb4(Lowering& op) {
  enum : size_t { kA, kB, kScales };
  Builder& graph = op.graph;
  const int64_t depth = op.attributes.integer("K");
  const int64_t columns = op.attributes.integer("N");
  const int64_t block = op.attributes.integer("block_size");
  const int64_t kind = op.attributes.integer("quant_type");
  require(depth > 0 && columns > 0 && block > 0 && (kind == 0 || kind == 1),
          "K {}, N {}, block_size {} or quant_type {} is out of range", depth, columns, block,
          kind);
  const int64_t count = Shape{columns, depth}.elements();
  const Tensor levels = Tensor::of<float>(kLevels[kind], {16});
  // The high nibble comes first here, unlike everywhere else.
  const ValueId sixteen = graph.scalar(16, DType::uint8);
  const ValueId bytes =
      op.plus(op.apply("Mul", op.input(kB), sixteen), op.apply("Div", op.input(kB), sixteen));

  // Blocks may straddle the rows, but not their parts of this length.
  const int64_t part = std::gcd(depth, block);
  const ValueId column = op.with_list("Reshape", op.real(kScales), {-1, 1});
  const ValueId repeated = op.with_list("Expand", column, {1, block / part});
  const ValueId scales = graph.slice(op.with_list("Reshape", repeated, {-1}), 0, 0, count / part);
  const bool transposed = op.attributes.integer("transB") != 0;
  if (transposed && part % CompressedFormat::kLeastBlock == 0) {
    const ValueId packed = graph.add(kPackBlocks,
                                     {graph.reshape(bytes, {1, columns, depth / 2}),
                                      graph.reshape(scales, {1, columns, depth / part})},
                                     {{"bits", 4}});
    Attributes format = attributes_of(block_format(4, depth, columns, part, false), false);
    format.set({"levels", levels});
    return {op.narrowed(graph.add(kCompressedMatMul, {op.real(kA), packed}, std::move(format)))};
  }
  const ValueId nibbles =
      graph.add("Unpack", {op.with_list("Reshape", bytes, {-1}), graph.scalar(count, DType::int64)},
                {{"bits", 4}});
  ValueId weights = op.apply("Gather", graph.constant(levels), graph.cast(nibbles, DType::int32));
  weights = op.apply("Mul", graph.reshape(weights, {count / part, part}),
                     graph.reshape(scales, {count / part, 1}));
  weights = graph.reshape(weights, {columns, depth});
  if (transposed) weights = op.apply("Transpose", weights);
  return {op.narrowed(op.apply("MatMul", op.real(kA), weights))};
}

constexpr OpRow kRows[] = {
    lowered<dynamic_quantize_lstm>("com.microsoft:DynamicQuantizeLSTM",
                                   "DequantizeLinear DynamicQuantizeLinear Mul Reshape Sub "
                                   "Transpose onnxrun:QuantizedStateLSTM"),
    lowered<q_linear_conv>("com.microsoft:QLinearConv", "QLinearConv Transpose"),
    lowered<nhwc_max_pool>("com.microsoft:NhwcMaxPool", "MaxPool Transpose"),
    lowered<mat_mul_integer_16>("com.microsoft:MatMulInteger16", "MatMul"),
    lowered<mat_mul_bnb4>("com.microsoft:MatMulBnb4",
                          "Add Div Expand Gather MatMul Mul Reshape Slice Transpose Unpack "
                          "onnxrun:CompressedMatMul onnxrun:PackBlocks"),
};

}  // namespace

std::span<const OpRow> contrib_quantized_layer_ops() { return selected<kRows>(); }

}  // namespace onnxrun
