// What ONNX Runtime's transformer optimiser writes, and the quantised forms of it.

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

/// Outputs as LayerNormalization's. Statistics are made only for a node that wants them.
Outputs normalized(Lowering& op, bool centre, std::vector<ValueId> inputs, bool with_statistics) {
  const Attributes attributes{{"epsilon", op.attributes.real("epsilon")},
                              {"axis", op.attributes.integer_or("axis", -1)}};
  const std::string_view name = centre            ? "LayerNormalization"
                                : with_statistics ? "onnxrun:RMSNormalizationWithStatistics"
                                                  : "RMSNormalization";
  Outputs outputs = op.graph.add_many(with_statistics ? 3 : 1, name, std::move(inputs), attributes);
  outputs.resize(3, kNoValue);
  return outputs;
}

Outputs simplified_normalization(Lowering& op) {
  const Outputs outputs = normalized(op, false, {op.input(0), op.input(1)}, op.has_output(1));
  return {outputs[0], outputs[2]};
}

Outputs skip_normalization(Lowering& op) {
  const bool centre = op.node.op == "com.microsoft:SkipLayerNormalization";
  const ValueId sum = op.plus(op.plus(op.input(0), op.input(centre ? 4 : 3)), op.input(1));
  std::vector<ValueId> inputs{sum, op.input(2)};
  if (centre) inputs.push_back(op.input(3));
  Outputs outputs = normalized(op, centre, inputs, op.has_output(1) || op.has_output(2));
  outputs.push_back(sum);
  return outputs;
}

Outputs gelu(Lowering& op) {
  const std::string_view form = op.node.op == "com.microsoft:FastGelu" ? "tanh" : "none";
  return {op.graph.add("Gelu", {op.plus(op.input(0), op.input(1))}, {{"approximate", form}})};
}

Outputs quick_gelu(Lowering& op) { return {op.graph.add("Swish", {op.input(0)}, op.attributes)}; }

Outputs attend(Lowering& op, std::vector<ValueId> inputs) {
  return op.graph.add_many(op.has_output(1) ? 2 : 1, "onnxrun:ProjectedAttention",
                           std::move(inputs), op.attributes);
}

Outputs attention(Lowering& op) {
  enum : size_t { kX, kWeights, kBias, kMask, kPast, kScoreBias, kPastLength };
  const ValueId packed =
      op.plus(op.apply("MatMul", op.input(kX), op.input(kWeights)), op.input(kBias));
  return attend(
      op, {packed, op.input(kMask), op.input(kPast), op.input(kScoreBias), op.input(kPastLength)});
}

Outputs quantized_attention(Lowering& op) {
  enum : size_t { kX, kWeights, kBias, kXScale, kWeightScale, kMask, kXZero, kWeightZero, kPast };
  std::vector<ValueId> inputs;
  for (const size_t index : {kX, kWeights, kXScale, kWeightScale, kXZero, kWeightZero, kBias}) {
    inputs.push_back(op.input(index));
  }
  const ValueId packed = op.graph.add("com.microsoft:MatMulIntegerToFloat", std::move(inputs));
  return attend(op, {packed, op.input(kMask), op.input(kPast)});
}

/// In the quantised form, the five tables' scales and then their zero points follow the mask.
Outputs embed_and_normalize(Lowering& op) {
  enum : size_t { kIds, kSegments, kWords, kPlaces, kSegmentTable, kGamma, kBeta, kMask, kRest };
  constexpr size_t kTables = kMask - kWords;
  require(op.rank(kIds) == 2, "input_ids must be [batch,sequence], not {}", op.shape(kIds));
  require(op.has_input(kSegments) == op.has_input(kSegmentTable),
          "segment_ids and segment_embedding go together");
  Builder& graph = op.graph;
  const bool quantized = !is_float(op.dtype(kWords));
  const auto look_up = [&](size_t table, ValueId ids) {
    const ValueId rows =
        ids == kNoValue ? op.input(table) : op.apply("Gather", op.input(table), ids);
    if (!quantized) return rows;
    const size_t scale = kRest + table - kWords;
    return op.apply("DequantizeLinear", rows, op.input(scale), op.input(scale + kTables));
  };
  const auto integer = [&](int64_t value) { return graph.scalar(value, DType::int32); };
  const ValueId places =
      !quantized && op.has_input(kRest)
          ? op.input(kRest)
          : op.apply("Range", integer(0), integer(op.shape(kIds)[1]), integer(1));
  ValueId sum = op.plus(look_up(kWords, op.input(kIds)), look_up(kPlaces, places));
  if (op.has_input(kSegments)) sum = op.plus(sum, look_up(kSegmentTable, op.input(kSegments)));

  ValueId lengths = graph.constant(Tensor::zeros(DType::int32, {op.shape(kIds)[0]}));
  if (op.has_input(kMask)) {
    const ValueId ones = graph.cast(op.apply("Equal", op.input(kMask), integer(1)), DType::int32);
    lengths = graph.add("ReduceSum", {ones, graph.integers({1})}, {{"keepdims", 0}});
  }
  const Outputs y =
      normalized(op, true, {sum, look_up(kGamma, kNoValue), look_up(kBeta, kNoValue)}, false);
  return {y[0], lengths, sum};
}

// Whatever is added to the first input broadcasts with it. The fourth output is that sum.
void infer_sum(const Infer& op) {
  Shape shape = op.shape(0);
  for (size_t input = 1; input < op.input_count(); ++input) {
    if (op.has_input(input)) shape = broadcast(shape, op.shape(input));
  }
  op.output(0, shape);
  op.output(3, shape);
}

void infer_embedded(const Infer& op) {
  if (op.rank(0) != 2 || op.rank(2) != 2) return;
  const Shape shape{op.shape(0)[0], op.shape(0)[1], op.shape(2)[1]};
  op.output(0, shape);
  op.output(1, {shape[0]});
  op.output(2, shape);
}

constexpr Rules kSum{.shape = infer_sum, .role = Role::computes};
constexpr auto kSizes = Lowering::Needs::sizes;
constexpr std::string_view kRmsParts =
    "Add RMSNormalization onnxrun:RMSNormalizationWithStatistics";

constexpr OpRow kRows[] = {
    lowered<simplified_normalization>("SimplifiedLayerNormalization", kRmsParts,
                                      kComputesLikeInput),
    lowered<skip_normalization>("com.microsoft:SkipSimplifiedLayerNormalization", kRmsParts, kSum),
    lowered<skip_normalization>("com.microsoft:SkipLayerNormalization", "Add LayerNormalization",
                                kSum),
    lowered<gelu>("com.microsoft:Gelu", "Gelu", kComputesLikeInput),
    lowered<gelu>("com.microsoft:BiasGelu", "Add Gelu", kSum),
    lowered<gelu>("com.microsoft:FastGelu", "Add Gelu", kSum),
    lowered<quick_gelu>("com.microsoft:QuickGelu", "Swish", kComputesLikeInput),
    lowered<attention>("com.microsoft:Attention", "MatMul Add onnxrun:ProjectedAttention"),
    lowered<quantized_attention>("com.microsoft:QAttention",
                                 "com.microsoft:MatMulIntegerToFloat onnxrun:ProjectedAttention"),
    lowered<embed_and_normalize, kSizes>("com.microsoft:EmbedLayerNormalization",
                                         "Add Equal Gather LayerNormalization Range ReduceSum",
                                         {infer_embedded}),
    lowered<embed_and_normalize, kSizes>(
        "com.microsoft:QEmbedLayerNormalization",
        "Add DequantizeLinear Equal Gather LayerNormalization Range ReduceSum", {infer_embedded}),
};

}  // namespace

std::span<const OpRow> contrib_transformer_ops() { return selected<kRows>(); }

}  // namespace onnxrun
