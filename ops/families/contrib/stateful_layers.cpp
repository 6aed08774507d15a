// The layers of hybrid language models that carry a state of fixed size, as ONNX's own
// LinearAttention and CausalConvWithState.

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/contrib/by_token.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

void refuse_rollback(const Lowering& op) {
  for (const std::string_view name : {"state_window", "state_update_capacity"}) {
    require(op.attributes.integer_or(name, 0) == 0,
            "{}, for speculative decoding, is not supported", name);
  }
}

/// For sequences that lie end to end along axis 0, at the offsets that an input lists. `step` takes
/// the tokens [first, last) and the state of one, and gives its result and its new state.
Outputs for_each_sequence(Lowering& op, size_t offsets_input, ValueId states,
                          FunctionRef<Outputs(int64_t first, int64_t last, ValueId state)> step) {
  const std::vector<int64_t> offsets = to_integers(op.read(offsets_input));
  require(offsets.size() > 1 && offsets[0] == 0 && offsets.back() == op.shape(0)[0] &&
              std::ranges::is_sorted(offsets),
          "the offsets of the sequences must rise from 0 to {}", op.shape(0)[0]);
  std::vector<ValueId> parts[2];
  for (int64_t i = 0; i + 1 < std::ssize(offsets); ++i) {
    const ValueId state = states == kNoValue ? kNoValue : op.graph.slice(states, 0, i, i + 1);
    const Outputs outputs = step(offsets[i], offsets[i + 1], state);
    for (const size_t output : {0, 1}) parts[output].push_back(outputs[output]);
  }
  return {op.graph.add("Concat", parts[0], {{"axis", 1}}),
          op.graph.add("Concat", parts[1], {{"axis", 0}})};
}

/// Queries, keys, values, the state, the decay and beta. The gates that the rule lacks are dropped.
Outputs recur(Lowering& op, std::vector<ValueId> in, int64_t q_heads, int64_t k_heads,
              int64_t v_heads) {
  const size_t rule =
      op.attributes.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  if ((rule & 1) == 0) in[4] = kNoValue;
  if ((rule & 2) == 0) in[5] = kNoValue;
  return op.graph.add_many(2, "LinearAttention", std::move(in),
                           {{"q_num_heads", q_heads},
                            {"kv_num_heads", k_heads},
                            {"v_num_heads", v_heads == k_heads ? 0 : v_heads},
                            *op.attributes.find("update_rule"),
                            *op.attributes.find("scale")});
}

/// kv_num_heads counts the values' heads. Queries and keys may have fewer, which are shared.
Outputs linear_attention(Lowering& op) {
  refuse_rollback(op);
  int64_t heads[] = {op.attributes.integer("q_num_heads"), 0};
  const int64_t v_heads = op.attributes.integer("kv_num_heads");
  require(op.rank(0) == 3 && op.rank(1) == 3 && heads[0] > 0 && op.shape(0)[2] >= heads[0],
          "the query {} and the key {} must be [batch,tokens,heads*depth]", op.shape(0),
          op.shape(1));
  const int64_t depth = op.shape(0)[2] / heads[0];
  heads[1] = op.shape(1)[2] / depth;
  std::vector<ValueId> in(6);
  for (size_t i = 0; i < in.size(); ++i) in[i] = op.input(i);
  for (size_t i = 0; i < 2 && heads[0] != heads[1]; ++i) {
    if (heads[i] == 0 || heads[i] >= v_heads) continue;
    const ValueId apart = op.with_list("Reshape", in[i], {0, 0, heads[i], 1, depth});
    const ValueId repeated = op.with_list("Expand", apart, {v_heads / heads[i], 1});
    in[i] = op.with_list("Reshape", repeated, {0, 0, v_heads * depth});
    heads[i] = v_heads;
  }
  return recur(op, std::move(in), heads[0], heads[1], v_heads);
}

class GatedDeltaNet {
 public:
  explicit GatedDeltaNet(Lowering& op) : op_(op), graph_(op.graph) {
    refuse_rollback(op);
    const bool packed = !op.has_input(kKey);
    const Shape& query = op.shape(kQuery);
    const size_t own_axes = packed ? 1 : 2;
    require(
        query.size() == own_axes + 1 || (query.size() == own_axes + 2 && !op.has_input(kOffsets)),
        "the query cannot have shape {}", query);
    leading_ = query.slice(0, query.size() - own_axes);
    require(!op.has_input(kState) || op.rank(kState) == 4, "initial_state must have rank 4");
    require(packed || op.rank(kValue) == query.size(), "the value must have the query's rank");
    v_heads_ = packed ? op.shape(kState)[1] : op.shape(kValue)[leading_.size()];
    v_depth_ = packed ? op.shape(kState)[2] : op.shape(kValue).back();
    depth_ = packed ? op.shape(kState)[3] : query.back();
    require(depth_ > 0, "the heads are empty");
    heads_ = packed ? (query.back() - v_heads_ * v_depth_) / (2 * depth_) : query[leading_.size()];
  }

  Outputs lower() {
    std::vector<ValueId> in{op_.real(kQuery), op_.real(kKey), op_.real(kValue)};
    if (!op_.has_input(kKey)) {
      const ValueId widths =
          graph_.integers({heads_ * depth_, heads_ * depth_, v_heads_ * v_depth_});
      in = graph_.add_many(3, "Split", {in[kQuery], widths}, {{"axis", -1}});
    }
    for (size_t i = kQuery; i <= kKey && op_.attributes.integer("qk_l2_norm") != 0; ++i) {
      const ValueId x = op_.with_list("Reshape", in[i], {-1, depth_});
      const ValueId squares =
          op_.plus(op_.with_list("ReduceSumSquare", x, {1}), op_.number(1e-12F));
      in[i] = op_.apply("Div", x, op_.apply("Sqrt", squares));
    }
    ValueId beta = op_.real(kBeta);
    if (op_.attributes.choice("beta_activation", {"none", "sigmoid"}) == 1 && beta != kNoValue) {
      beta = op_.apply("Sigmoid", beta);
    }
    in.insert(in.end(), {kNoValue, decay(), beta});

    const bool ragged = op_.has_input(kOffsets);
    const int64_t batch = ragged ? 1 : leading_.size() == 2 ? leading_[0] : op_.shape(kState)[0];
    const int64_t length = leading_.elements() / std::max<int64_t>(batch, 1);
    for (ValueId& x : in) {
      if (x != kNoValue) x = op_.with_list("Reshape", x, {batch, length, -1});
    }
    const auto step = [&](int64_t first, int64_t last, ValueId state) {
      std::vector<ValueId> part = in;
      for (ValueId& x : part) {
        if (ragged && x != kNoValue) x = graph_.slice(x, 1, first, last);
      }
      part[3] = state;
      return recur(op_, std::move(part), heads_, heads_, v_heads_);
    };
    // This operator's state has the values' axis first.
    const Shape swap{0, 1, 3, 2};
    const ValueId state =
        op_.has_input(kState) ? graph_.transpose(op_.input(kState), swap) : kNoValue;
    const Outputs out = ragged ? for_each_sequence(op_, kOffsets, state, step) : step(0, 0, state);
    Shape shape = leading_;
    shape.append(Shape{v_heads_, v_depth_});
    return {op_.narrowed(graph_.reshape(out[0], shape)), graph_.transpose(out[1], swap),
            graph_.constant(Tensor::zeros(DType::float32, {batch, 0}))};
  }

 private:
  enum : size_t { kQuery, kKey, kValue, kOffsets, kDecay, kBeta, kState, kLogRate, kDecayBias };

  ValueId decay() {
    const size_t form =
        op_.attributes.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
    if (form == 0 || !op_.has_input(kDecay)) return op_.real(kDecay);
    require(op_.has_input(kLogRate) && op_.has_input(kDecayBias),
            "this gate_activation needs a_log and dt_bias");
    const auto by_head = [&](size_t input, int64_t rows) {
      return op_.with_list("Reshape", op_.real(input), {rows, v_heads_, -1});
    };
    const ValueId x = op_.plus(by_head(kDecay, leading_.elements()), by_head(kDecayBias, 1));
    const ValueId rate = op_.apply("Exp", by_head(kLogRate, 1));
    if (form <= 2) return op_.times(op_.apply("Mul", op_.apply("Softplus", x), rate), -1);
    return op_.times(op_.apply("Sigmoid", op_.apply("Mul", x, rate)),
                     op_.attributes.real("gate_lower_bound"));
  }

  Lowering& op_;
  Builder& graph_;
  /// [tokens] or [batch, length].
  Shape leading_;
  int64_t heads_;
  int64_t depth_;
  int64_t v_heads_;
  int64_t v_depth_;
};

Outputs gated_delta_net(Lowering& op) { return GatedDeltaNet(op).lower(); }

Outputs convolve(Lowering& op, ValueId x, ValueId bias, ValueId state) {
  refuse_rollback(op);
  return op.graph.add_many(2, "CausalConvWithState", {x, op.input(1), bias, state},
                           {*op.attributes.find("activation"), *op.attributes.find("dilation")});
}

/// Between [batch, length, channels...] and [batch, channels, length].
ValueId swap_channels(Lowering& op, ValueId x) {
  return x == kNoValue ? x : op.graph.transpose(op.with_list("Reshape", x, {0, 0, -1}), {0, 2, 1});
}

Outputs causal_conv(Lowering& op) {
  enum : size_t { kX, kWeights, kBias, kState };
  const Attributes& attributes = op.attributes;
  require(attributes.integer("ndim") == 1 && attributes.integer("state_channels_last") < 0 &&
              attributes.integer("state_length") == 0 &&
              attributes.integer("input_channels") == 0 &&
              attributes.integer("input_channel_offset") == 0,
          "only an ndim of 1 is supported, without the attributes for GPUs");
  if (attributes.integer("channels_last") == 0) {
    return convolve(op, op.input(kX), op.input(kBias), op.input(kState));
  }
  Outputs out = convolve(op, swap_channels(op, op.input(kX)), op.input(kBias),
                         swap_channels(op, op.input(kState)));
  const ValueId shape = op.along(0, "Concat", op.graph.integers({0, 0}),
                                 op.graph.add("Shape", {op.input(kX)}, {{"start", 2}}));
  for (ValueId& y : out) y = op.apply("Reshape", op.graph.transpose(y, {0, 2, 1}), shape);
  return out;
}

Outputs ragged_causal_conv(Lowering& op) {
  enum : size_t { kX, kWeights, kOffsets, kBias, kState, kCaptures, kKernelDelta };
  require(op.rank(kX) == 2, "the input must be [tokens,channels], not {}", op.shape(kX));
  require(!op.has_input(kKernelDelta), "kernel_delta is not supported");
  const ValueId x = swap_channels(op, op.with_list("Unsqueeze", op.input(kX), {0}));
  const auto step = [&](int64_t first, int64_t last, ValueId state) {
    Outputs out = convolve(op, op.graph.slice(x, 2, first, last), op.input(kBias), state);
    out[0] = op.graph.transpose(out[0], {0, 2, 1});
    return out;
  };
  const Outputs out = for_each_sequence(op, kOffsets, op.input(kState), step);
  return {op.graph.reshape(out[0], op.shape(kX)), out[1],
          op.graph.constant(Tensor::zeros(
              op.dtype(kX), {op.shape(kOffsets).elements() - 1, 0, op.shape(kX)[1]}))};
}

constexpr auto kSizes = Lowering::Needs::sizes;

constexpr OpRow kRows[] = {
    lowered<linear_attention, kSizes>("com.microsoft:LinearAttention",
                                      "Expand LinearAttention Reshape", kByToken),
    lowered<gated_delta_net, kSizes>(
        "com.microsoft:GatedDeltaNet",
        "Add Concat Div Exp LinearAttention Mul ReduceSumSquare Reshape "
        "Sigmoid Slice Softplus Split Sqrt Transpose"),
    lowered<causal_conv>("com.microsoft:CausalConvWithState",
                         "CausalConvWithState Concat Reshape Shape Transpose", kLikeInput),
    lowered<ragged_causal_conv, kSizes>(
        "com.microsoft:VarlenCausalConvWithState",
        "CausalConvWithState Concat Reshape Slice Transpose Unsqueeze", kLikeInput),
};

}  // namespace

std::span<const OpRow> contrib_stateful_layer_ops() { return selected<kRows>(); }

}  // namespace onnxrun
