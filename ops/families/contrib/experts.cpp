// Mixtures of experts: each token goes through the few feed-forward layers that it is routed to.

#include <cmath>

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/contrib/packed_blocks.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

enum Layer : size_t { kFc1, kFc2, kFc3 };
/// Multiplies [tokens, depth] by the layer of each token's picks, to give [tokens, picks, columns].
using Project = FunctionRef<ValueId(Layer layer, ValueId x, ValueId picks)>;

/// The `k` largest along the last axis, and their indices.
Outputs largest(Lowering& op, ValueId x, int64_t k) {
  return op.graph.add_many(2, "TopK", {x, op.graph.integers({k})});
}

/// The largest logits of each token, and their experts. Of equal ones, which float16 often has,
/// ONNX Runtime picks the last.
Outputs route(Lowering& op, ValueId logits) {
  Builder& graph = op.graph;
  Outputs top = largest(op, graph.slice(logits, 1, -1, INT64_MIN, -1), op.attributes.integer("k"));
  const ValueId last = op.plus(graph.add("Shape", {logits}, {{"start", 1}}), graph.integers({-1}));
  top[1] = op.apply("Sub", last, top[1]);
  return top;
}

/// `up` is the result of the third layer, if there is one.
ValueId activate(Lowering& op, ValueId gate, ValueId up) {
  enum : size_t { kRelu, kGelu, kSilu, kIdentity, kSwiglu };
  const Attributes& attributes = op.attributes;
  Builder& graph = op.graph;
  const size_t kind =
      attributes.choice("activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  if (kind == kRelu) gate = op.apply("Relu", gate);
  if (kind == kGelu) gate = graph.add("Gelu", {gate}, {{"approximate", std::string_view("tanh")}});
  if (kind == kSilu) gate = op.apply("Swish", gate);
  if (kind == kSwiglu) {
    const int64_t fusion = attributes.integer("swiglu_fusion");
    require(up == kNoValue ? fusion == 1 || fusion == 2 : fusion == 0,
            "swiglu needs either a swiglu_fusion of 1 or 2, or a third layer");
    require(attributes.integer("swiglu_limit_after_activation") == 0,
            "swiglu_limit_after_activation is not supported");
    if (fusion == 1) {
      up = graph.slice(gate, 2, 1, INT64_MAX, 2);
      gate = graph.slice(gate, 2, 0, INT64_MAX, 2);
    } else if (fusion == 2) {
      const Outputs halves = graph.add_many(2, "Split", {gate}, {{"axis", 2}, {"num_outputs", 2}});
      gate = halves[0];
      up = halves[1];
    }
    const float limit = attributes.real_or("swiglu_limit", INFINITY);
    gate = graph.add("Swish", {op.apply("Min", gate, op.number(limit))},
                     {{"alpha", attributes.real("activation_alpha")}});
    up = op.plus(op.apply("Clip", up, op.number(-limit), op.number(limit)),
                 op.number(attributes.real("activation_beta")));
  }
  return up == kNoValue ? gate : op.apply("Mul", gate, up);
}

/// `picks` and `shares` are [tokens, k].
Outputs mix(Lowering& op, ValueId picks, ValueId shares, bool has_fc3, Project project) {
  const ValueId x = op.along(-1, "Flatten", op.real(0));
  const ValueId inner =
      activate(op, project(kFc1, x, picks), has_fc3 ? project(kFc3, x, picks) : kNoValue);
  const ValueId each = project(kFc2, op.along(2, "Flatten", inner), op.along(2, "Flatten", picks));
  const ValueId by_token =
      op.along(0, "Concat", op.apply("Shape", picks), op.graph.add("Shape", {x}, {{"start", 1}}));
  const ValueId y = op.apply("MatMul", op.with_list("Unsqueeze", shares, {1}),
                             op.graph.add("Reshape", {each, by_token}, {{"allowzero", 1}}));
  return {op.narrowed(op.shaped_like(y, op.input(0)))};
}

Outputs moe(Lowering& op) {
  // Each layer has its weights and its bias.
  enum : size_t { kX, kLogits, kLayers };
  const Outputs top = route(op, op.real(kLogits));
  const ValueId shares =
      op.attributes.integer("normalize_routing_weights") != 0
          ? op.apply("Softmax", top[0])
          : op.along(1, "GatherElements", op.apply("Softmax", op.real(kLogits)), top[1]);
  const auto project = [&](Layer layer, ValueId x, ValueId picks) {
    // Early files name the last two sizes the other way round, for the same elements.
    const ValueId shape = op.along(0, "Concat", op.graph.integers({0, -1}),
                                   op.graph.add("Shape", {x}, {{"start", 1}}));
    const ValueId weights = op.apply("Reshape", op.real(kLayers + 2 * layer), shape);
    return op.graph.add("GroupedMatMul", {x, weights, picks, op.real(kLayers + 2 * layer + 1)},
                        {{"transB", 1}});
  };
  return mix(op, top[1], shares, op.has_input(kLayers + 2 * kFc3), project);
}

Outputs quantized_moe(Lowering& op) {
  // Each layer has its weights, its scales and its bias.
  enum : size_t { kX, kLogits, kLayers, kZeros = 11, kShares = 14 };
  const Attributes& attributes = op.attributes;
  attributes.choice("quant_type", {"int"});
  require(attributes.integer("weights_prepacked") <= 0, "the weights are packed for a GPU");
  const Outputs top = route(op, op.real(kLogits));
  ValueId shares = op.apply("Softmax", top[0]);
  if (op.has_input(kShares)) {
    shares = op.along(1, "GatherElements", op.real(kShares), top[1]);
    if (attributes.integer("normalize_routing_weights") != 0) {
      shares = op.apply("Div", shares, op.with_list("ReduceSum", shares, {1}));
    }
  }
  const auto project = [&](Layer layer, ValueId x, ValueId picks) {
    constexpr std::string_view kOwnBits[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                             "fc3_expert_weight_bits"};
    constexpr int64_t kInt8Accuracy = 4;
    const int64_t bits =
        attributes.integer_or(kOwnBits[layer], attributes.integer("expert_weight_bits"));
    const size_t first = kLayers + 3 * layer;
    require(op.has_input(first + 1), "fc{}_scales is left out", layer + 1);
    const Outputs packed = op.graph.add_many(
        2, kPackBlocks, {op.input(first), op.real(first + 1), op.input(kZeros + size_t{layer})},
        {{"bits", bits}, {"block", attributes.integer_or("block_size", 0)}});
    return op.graph.add(
        kPackedGroupedMatMul, {x, packed[0], picks, op.real(first + 2), packed[1]},
        {{"coarse", attributes.integer("accuracy_level") == kInt8Accuracy ? 1 : 0}});
  };
  return mix(op, top[1], shares, op.has_input(kLayers + 3 * kFc3), project);
}

/// DeepSeek-V3's router, which picks groups of experts first.
Outputs group_router(Lowering& op) {
  enum : size_t { kLogits, kBias, kProjection };
  Builder& graph = op.graph;
  ValueId logits = op.along(-1, "Flatten", op.real(kLogits));
  if (op.has_input(kProjection)) {
    logits = op.apply("MatMul", logits, op.apply("Transpose", op.real(kProjection)));
  }
  const ValueId chances = op.apply("Sigmoid", logits);
  const ValueId scores = op.plus(chances, op.input(kBias));
  if (!op.has_output(0)) return {kNoValue, scores, chances};

  const int64_t groups = op.attributes.integer("n_group");
  const int64_t experts = op.shape(kBias).elements();
  require(groups > 0 && experts % groups == 0, "{} experts do not make {} groups", experts, groups);
  // A copy of `x` with `otherwise` in all but the picked places of its rows.
  const auto keep = [&](ValueId x, ValueId picks, float otherwise) {
    const ValueId blank = op.apply("Expand", op.number(otherwise), op.apply("Shape", x));
    return op.along(1, "ScatterElements", blank, picks, op.along(1, "GatherElements", x, picks));
  };
  const int64_t size = experts / groups;
  const ValueId grouped = op.with_list("Reshape", scores, {0, groups, size});
  const ValueId best = largest(op, grouped, std::min(size, op.attributes.integer("group_topk")))[0];
  const ValueId sums = op.along(1, "Flatten", op.with_list("ReduceSum", best, {2}));
  const ValueId chosen = largest(op, sums, op.attributes.integer("topk_group"))[1];
  const ValueId members =
      op.with_list("Expand", op.with_list("Unsqueeze", chosen, {2}), {1, 1, size});
  const ValueId allowed = op.along(1, "Flatten", keep(grouped, members, -INFINITY));
  const ValueId picks = largest(op, allowed, op.attributes.integer("top_k"))[1];
  const ValueId logs = op.apply("Log", op.apply("Max", chances, op.number(1e-20F)));
  return {graph.cast(keep(logs, picks, op.attributes.real("router_sentinel")), op.dtype(kLogits))};
}

constexpr OpRow kRows[] = {
    lowered<moe>("com.microsoft:MoE",
                 "Add Clip Concat Flatten GatherElements Gelu GroupedMatMul MatMul Min Mul Relu "
                 "Reshape Shape Slice Softmax Split Sub Swish TopK Unsqueeze",
                 kLikeInput),
    lowered<quantized_moe>(
        "com.microsoft:QMoE",
        "Add Clip Concat Div Flatten GatherElements Gelu MatMul Min Mul ReduceSum "
        "Relu Reshape Shape Slice Softmax Split Sub Swish TopK Unsqueeze "
        "onnxrun:PackBlocks onnxrun:PackedGroupedMatMul",
        kLikeInput),
    lowered<group_router, Lowering::Needs::sizes>(
        "com.microsoft:MoEGroupRouter",
        "Add Expand Flatten GatherElements Log MatMul Max ReduceSum Reshape ScatterElements Shape "
        "Sigmoid TopK Transpose Unsqueeze"),
};

}  // namespace

std::span<const OpRow> contrib_expert_ops() { return selected<kRows>(); }

}  // namespace onnxrun
