// The gates and norms of recent language models. Most compute in float32 whatever their type.

#include <cmath>

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

ValueId rms_normalized(Lowering& op, ValueId x, ValueId scale) {
  return op.graph.add("RMSNormalization", {x, scale}, {{"epsilon", op.attributes.real("epsilon")}});
}

Outputs gated_add(Lowering& op) {
  enum : size_t { kX, kY, kGate, kProjection };
  ValueId gate = op.input(kGate);
  if (op.has_input(kProjection)) {
    gate = op.apply("Sigmoid", op.apply("MatMul", gate, op.input(kProjection)));
  }
  return {op.plus(op.input(kX), op.apply("Mul", op.input(kY), gate))};
}

/// Each stretch of the last axis that is as long as the scale has a norm of its own.
Outputs gated_rms_norm(Lowering& op) {
  enum : size_t { kX, kScale, kGate };
  const bool is_sigmoid = op.attributes.choice("activation", {"sigmoid", "silu", "swish"}) == 0;
  const ValueId shape =
      op.along(0, "Concat", op.graph.integers({-1}), op.apply("Shape", op.input(kScale)));
  const ValueId rows = rms_normalized(op, op.apply("Reshape", op.real(kX), shape), op.real(kScale));
  const ValueId gate = op.apply(is_sigmoid ? "Sigmoid" : "Swish", op.real(kGate));
  return {op.narrowed(op.apply("Mul", op.shaped_like(rows, op.input(kX)), gate))};
}

Outputs scaled_silu(Lowering& op) {
  const ValueId scale =
      op.has_input(1) ? op.graph.reshape(op.real(1), {}) : op.number(op.attributes.real("alpha"));
  return {op.apply("Swish", op.narrowed(op.apply("Mul", op.real(0), scale)))};
}

Outputs linear_attention_gate(Lowering& op) {
  enum : size_t { kA, kBias, kScale, kB };
  const ValueId rate = op.apply("Softplus", op.plus(op.real(kA), op.input(kBias)));
  return {op.narrowed(op.apply("Mul", rate, op.input(kScale))),
          op.has_input(kB) ? op.apply("Sigmoid", op.input(kB)) : kNoValue};
}

Outputs engram_gate(Lowering& op) {
  enum : size_t { kKey, kQuery, kValue, kKeyScale, kQueryScale, kResultScale };
  require(op.rank(kKey) == 4, "the key must have rank 4, but is {}", op.shape(kKey));
  const ValueId products = op.apply("Mul", rms_normalized(op, op.real(kKey), op.real(kKeyScale)),
                                    rms_normalized(op, op.real(kQuery), op.real(kQueryScale)));
  const ValueId dot = op.times(op.with_list("ReduceSum", products, {3}),
                               1 / std::sqrt(static_cast<float>(op.shape(kKey)[3])));
  const ValueId root = op.apply("Sqrt", op.apply("Max", op.apply("Abs", dot), op.number(1e-6F)));
  const ValueId gate = op.apply("Sigmoid", op.apply("Mul", op.apply("Sign", dot), root));
  const ValueId y = op.apply("Mul", gate, op.with_list("Unsqueeze", op.real(kValue), {2}));
  if (!op.has_input(kResultScale)) return {op.narrowed(y)};
  return {op.narrowed(y), op.narrowed(rms_normalized(op, y, op.real(kResultScale)))};
}

/// The parallel residual streams of hyper-connections, given as [..., streams, width] or with those
/// two axes joined.
struct Streams {
  explicit Streams(Lowering& op) : count(op.attributes.integer("num_branches")) {
    const Shape& shape = op.shape(0);
    const size_t own_axes = count == 0 ? 2 : 1;
    require(count >= 0 && shape.size() >= own_axes && (count == 0 || shape.back() % count == 0),
            "cannot see {} as streams, with a num_branches of {}", shape, count);
    leading = shape.slice(0, shape.size() - own_axes);
    width = count == 0 ? shape.back() : shape.back() / count;
    if (count == 0) count = shape[leading.size()];
    values = by_stream(op, 0);
  }

  /// An input as float32 of shape [rows, streams, anything].
  ValueId by_stream(Lowering& op, size_t input) const {
    const int64_t each = std::max<int64_t>(leading.elements() * count, 1);
    const int64_t last = op.shape(input).elements() == 0 ? 1 : op.shape(input).elements() / each;
    return op.graph.reshape(op.real(input), {leading.elements(), count, input == 0 ? width : last});
  }

  int64_t count;
  int64_t width;
  Shape leading;
  ValueId values;
};

Outputs branchwise_rms_norm(Lowering& op) {
  const Streams streams(op);
  const ValueId scale =
      op.has_input(1) ? op.with_list("Reshape", op.real(1), {-1, streams.width}) : op.number(1);
  return {op.narrowed(op.graph.reshape(rms_normalized(op, streams.values, scale), op.shape(0)))};
}

Outputs pre_mix(Lowering& op) {
  const Streams streams(op);
  const ValueId weighted = op.apply("Mul", streams.values, streams.by_stream(op, 1));
  const ValueId y =
      op.times(op.with_list("ReduceSum", weighted, {1}), op.attributes.real("reduction_scale"));
  Shape shape = streams.leading;
  shape.push_back(streams.width);
  return {op.narrowed(op.graph.reshape(y, shape))};
}

Outputs post_mix(Lowering& op) {
  enum : size_t { kStreams, kBlock, kGates, kMatrix };
  const Streams streams(op);
  ValueId y = streams.values;
  if (op.has_input(kMatrix)) {
    y = op.apply("MatMul", op.graph.transpose(streams.by_stream(op, kMatrix), {0, 2, 1}), y);
  }
  const ValueId block =
      op.graph.reshape(op.real(kBlock), {streams.leading.elements(), 1, streams.width});
  y = op.plus(y, op.apply("Mul", streams.by_stream(op, kGates), block));
  return {op.narrowed(op.graph.reshape(y, op.shape(kStreams)))};
}

constexpr auto kSizes = Lowering::Needs::sizes;

constexpr OpRow kRows[] = {
    lowered<gated_add>("com.microsoft:GatedAdd", "Add MatMul Mul Sigmoid", kLikeInput),
    lowered<gated_rms_norm>("com.microsoft:GatedRMSNorm",
                            "Concat Mul RMSNormalization Reshape Shape Sigmoid Swish", kLikeInput),
    lowered<scaled_silu>("com.microsoft:ScaledSiLU", "Mul Reshape Swish", kLikeInput),
    lowered<linear_attention_gate>("com.microsoft:LinearAttentionGate", "Add Mul Sigmoid Softplus",
                                   kLikeInput),
    lowered<engram_gate, kSizes>(
        "com.microsoft:EngramGate",
        "Abs Max Mul RMSNormalization ReduceSum Sigmoid Sign Sqrt Unsqueeze", kLikeInput),
    lowered<branchwise_rms_norm, kSizes>("com.microsoft:BranchwiseRMSNorm",
                                         "RMSNormalization Reshape", kLikeInput),
    lowered<pre_mix, kSizes>("com.microsoft:HyperConnectionPreMix", "Mul ReduceSum Reshape"),
    lowered<post_mix, kSizes>("com.microsoft:HyperConnectionPostMix",
                              "Add MatMul Mul Reshape Transpose", kLikeInput),
};

}  // namespace

std::span<const OpRow> contrib_gate_ops() { return selected<kRows>(); }

}  // namespace onnxrun
