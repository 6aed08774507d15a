// The com.microsoft operators that are a few standard ones in a row. A pass spells them out, so
// that fusions see through them; without optimisation a Composite does.

#include "ops/families/contrib/lowerings.hpp"

#include <numeric>

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

ValueId add_optional(Builder& graph, ValueId x, ValueId addend) {
  return addend == kNoValue ? x : graph.add("Add", {x, addend});
}

/// Outputs as LayerNormalization's. Statistics are made only for a node that wants them.
std::vector<ValueId> normalized(Builder& graph, const Node& node, bool centre,
                                std::vector<ValueId> inputs, bool with_statistics) {
  const Attributes attributes{{"epsilon", node.attributes.real("epsilon")},
                              {"axis", node.attributes.integer_or("axis", -1)}};
  const std::string_view op = centre            ? "LayerNormalization"
                              : with_statistics ? "onnxrun:RMSNormalizationWithStatistics"
                                                : "RMSNormalization";
  std::vector<ValueId> outputs =
      graph.add_many(with_statistics ? 3 : 1, op, std::move(inputs), attributes);
  outputs.resize(3, kNoValue);
  return outputs;
}

std::vector<ValueId> skip_normalization(Builder& graph, const Node& node,
                                        const std::vector<ValueId>& in, bool centre) {
  const ValueId sum = graph.add("Add", {add_optional(graph, in[0], in[centre ? 4 : 3]), in[1]});
  std::vector<ValueId> inputs{sum, in[2]};
  if (centre) inputs.push_back(in[3]);
  std::vector<ValueId> outputs = normalized(
      graph, node, centre, inputs, node.output(1) != kNoValue || node.output(2) != kNoValue);
  outputs.push_back(sum);
  return outputs;
}

ValueId scaled_product(Builder& graph, const Node& node, ValueId a, ValueId b, DType dtype) {
  const ValueId product = graph.add("MatMul", {a, b});
  const float alpha = node.attributes.real("alpha");
  if (alpha == 1) return product;
  return graph.add("Mul", {product, graph.constant(Tensor::scalar(alpha).cast(dtype))});
}

std::vector<ValueId> lower(Builder& graph, const Node& node, const std::vector<ValueId>& in,
                           DType dtype) {
  if (node.op == "SimplifiedLayerNormalization") {
    const auto outputs = normalized(graph, node, false, {in[0], in[1]}, node.output(1) != kNoValue);
    return {outputs[0], outputs[2]};
  }
  constexpr std::string_view kDomain = "com.microsoft:";
  const std::string_view name = std::string_view(node.op).substr(kDomain.size());
  if (name == "Gelu" || name == "BiasGelu" || name == "FastGelu") {
    const std::string_view form = name == "FastGelu" ? "tanh" : "none";
    return {graph.add("Gelu", {add_optional(graph, in[0], in[1])}, {{"approximate", form}})};
  }
  if (name == "QuickGelu") {
    return {graph.add("Swish", {in[0]}, {{"alpha", node.attributes.real("alpha")}})};
  }
  if (name == "SkipLayerNormalization") return skip_normalization(graph, node, in, true);
  if (name == "SkipSimplifiedLayerNormalization") return skip_normalization(graph, node, in, false);
  if (name == "Attention") {
    const ValueId packed = add_optional(graph, graph.add("MatMul", {in[0], in[1]}), in[2]);
    return graph.add_many(node.output(1) == kNoValue ? 1 : 2, "onnxrun:ProjectedAttention",
                          {packed, in[3], in[4], in[5], in[6]}, node.attributes);
  }
  return {scaled_product(graph, node, in[0], in[1], dtype)};
}

Kernel lowered(Prepare& op) {
  Composite graph(op);
  return graph.finish(lower_contrib(graph, op.node(), graph.inputs(), op.dtype(0)));
}

Kernel fused_mat_mul(Prepare& op) {
  Composite graph(op);
  const auto operand = [&](size_t input, std::string_view transpose, std::string_view batch) {
    const size_t rank = op.rank(input);
    Shape order = all_axes(rank);
    if (op.attributes().integer(batch) != 0) {
      require(rank >= 3, "{} needs a batch axis, which {} lacks", batch, op.shape(input));
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (op.attributes().integer(transpose) != 0 && rank >= 2) {
      std::swap(order[rank - 2], order[rank - 1]);
    }
    const ValueId value = graph.input(input);
    if (std::ranges::is_sorted(order)) return value;
    return graph.transpose(value, order);
  };
  return graph.finish({scaled_product(graph, op.node(), operand(0, "transA", "transBatchA"),
                                      operand(1, "transB", "transBatchB"), op.dtype(0))});
}

Kernel embed_layer_normalization(Prepare& op) {
  enum : size_t {
    kIds,
    kSegments,
    kWords,
    kPlaces,
    kSegmentTable,
    kScale,
    kBias,
    kMask,
    kPlaceIds
  };
  require(op.rank(kIds) == 2, "input_ids must be [batch,sequence], not {}", op.shape(kIds));
  require(op.has_input(kSegments) == op.has_input(kSegmentTable),
          "segment_ids and segment_embedding go together");
  Composite graph(op);
  const auto look_up = [&](size_t table, ValueId ids) {
    return graph.add("Gather", {graph.input(table), ids});
  };
  ValueId places = graph.input(kPlaceIds);
  if (places == kNoValue) {
    std::vector<int64_t> counting(op.shape(kIds)[1]);
    std::iota(counting.begin(), counting.end(), 0);
    places = graph.integers(counting);
  }
  ValueId sum = graph.add("Add", {look_up(kWords, graph.input(kIds)), look_up(kPlaces, places)});
  if (op.has_input(kSegments)) {
    sum = graph.add("Add", {sum, look_up(kSegmentTable, graph.input(kSegments))});
  }
  ValueId lengths = graph.constant(Tensor::zeros(DType::int32, {op.shape(kIds)[0]}));
  if (op.has_input(kMask)) {
    const ValueId ones = graph.add("Equal", {graph.input(kMask), graph.scalar(1, DType::int32)});
    lengths = graph.add("ReduceSum", {graph.cast(ones, DType::int32), graph.integers({1})},
                        {{"keepdims", 0}});
  }
  std::vector<ValueId> outputs{
      normalized(graph, op.node(), true, {sum, graph.input(kScale), graph.input(kBias)}, false)[0],
      lengths, sum};
  outputs.resize(op.output_count());
  return graph.finish(outputs);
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

constexpr Rules kSum{.shape = infer_sum, .role = Role::computes};

constexpr std::string_view kRmsNeeds =
    "Add RMSNormalization onnxrun:RMSNormalizationWithStatistics";

constexpr OpRow kRows[] = {
    {"SimplifiedLayerNormalization", {1}, lowered, kComputesLikeInput, kRmsNeeds},
    {"com.microsoft:SkipSimplifiedLayerNormalization", {1}, lowered, kSum, kRmsNeeds},
    {"com.microsoft:SkipLayerNormalization", {1}, lowered, kSum, "Add LayerNormalization"},
    {"com.microsoft:Gelu", {1}, lowered, kComputesLikeInput, "Gelu"},
    {"com.microsoft:BiasGelu", {1}, lowered, kSum, "Add Gelu"},
    {"com.microsoft:FastGelu", {1}, lowered, kSum, "Add Gelu"},
    {"com.microsoft:QuickGelu", {1}, lowered, kComputesLikeInput, "Swish"},
    {"com.microsoft:Attention",
     {1},
     lowered,
     Purity::pure,
     "MatMul Add onnxrun:ProjectedAttention"},
    {"com.microsoft:FusedMatMul", {1}, fused_mat_mul, Purity::pure, "Transpose MatMul Mul"},
    {"com.microsoft:EmbedLayerNormalization",
     {1},
     embed_layer_normalization,
     Purity::pure,
     "Gather Add Equal ReduceSum LayerNormalization"},
};

}  // namespace

bool has_lowering(const Node& node) {
  const auto prepare = node.row->implementation.prepare;
  if (prepare != fused_mat_mul) return prepare == lowered;
  // How to transpose depends on ranks, which only `prepare` knows.
  const auto is_set = [&](std::string_view flag) { return node.attributes.integer(flag) != 0; };
  return std::ranges::none_of(std::array{"transA", "transB", "transBatchA", "transBatchB"}, is_set);
}

std::vector<ValueId> lower_contrib(Builder& graph, const Node& node, std::vector<ValueId> inputs,
                                   DType dtype) {
  constexpr size_t kMostInputs = 7;
  inputs.resize(kMostInputs, kNoValue);
  std::vector<ValueId> outputs = lower(graph, node, inputs, dtype);
  outputs.resize(node.outputs.size(), kNoValue);
  return outputs;
}

std::span<const OpRow> contrib_lowered_ops() { return selected<kRows>(); }

}  // namespace onnxrun
