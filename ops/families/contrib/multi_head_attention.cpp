// com.microsoft's MultiHeadAttention and Attention, as the standard Attention.

#include <numeric>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

class AttentionGraph : public Composite {
 public:
  explicit AttentionGraph(Prepare& op)
      : Composite(op), heads(op.attributes().integer("num_heads")), op_(op) {
    require(heads > 0, "num_heads must be positive, not {}", heads);
  }

  /// What is added to the scores: a padding mask in any of its forms, and a bias.
  ValueId score_bias(size_t mask_input, size_t bias_input, int64_t batch, int64_t keys) {
    const ValueId bias = input(bias_input);
    if (!op_.has_input(mask_input)) return bias;
    const DType type = op_.dtype(0);
    const ValueId filter = scalar(op_.attributes().real_or("mask_filter_value", -10000), type);
    const ValueId padding =
        add("Where", {attended(mask_input, batch, keys), scalar(0, type), filter});
    return bias == kNoValue ? padding : add("Add", {padding, bias});
  }

  /// The result, the present keys and the present values; the last two only if `with_cache`.
  std::vector<ValueId> attend(std::vector<ValueId> inputs, bool with_cache, bool may_be_causal) {
    const Attributes& given = op_.attributes();
    Attributes attributes{{"q_num_heads", heads},
                          {"kv_num_heads", heads},
                          {"is_causal", may_be_causal ? given.integer("unidirectional") : 0},
                          {"qk_matmul_output_mode", 2}};
    if (given.real_or("scale", 0) != 0) attributes.set({"scale", given.real("scale")});
    const size_t outputs = op_.has_output(3) ? 4 : with_cache ? 3 : 1;
    return add_many(outputs, "Attention", std::move(inputs), attributes);
  }

  const int64_t heads;

 private:
  ValueId attended(size_t mask_input, int64_t batch, int64_t keys) {
    const Shape& shape = op_.shape(mask_input);
    const ValueId mask = input(mask_input);
    if (shape.size() != 1) {
      require((shape.size() == 2 || shape.size() == 3) && shape[0] == batch && shape.back() == keys,
              "the mask must be [{0},{1}] or [{0},queries,{1}], not {2}", batch, keys, shape);
      const ValueId positive = add("Greater", {mask, scalar(0, DType::int32)});
      return reshape(positive, {batch, 1, shape.size() == 3 ? shape[1] : 1, keys});
    }
    // Where each sequence ends, and then perhaps where each starts.
    require(shape[0] == batch || shape[0] == 2 * batch, "the mask must be [{}] or [{}], not {}",
            batch, 2 * batch, shape);
    Tensor counting(DType::int32, {keys});
    std::iota(counting.data<int32_t>().begin(), counting.data<int32_t>().end(), 0);
    const ValueId positions = constant(counting);
    const auto bound = [&](int64_t first) {
      return reshape(slice(mask, 0, first, first + batch), {batch, 1, 1, 1});
    };
    const ValueId before_end = add("Less", {positions, bound(0)});
    if (shape[0] == batch) return before_end;
    return add("And", {before_end, add("GreaterOrEqual", {positions, bound(batch)})});
  }

  Prepare& op_;
};

Kernel multi_head_attention(Prepare& op) {
  enum : size_t { kQ, kK, kV, kBias, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  require(!op.has_input(kPastLength) && !op.has_input(kBeams),
          "past_sequence_length and cache_indirection are not supported");
  require(op.rank(kQ) == 3 && op.has_input(kK) && op.has_input(kV),
          "packed queries, keys and values are not supported");
  // Cross-attention's keys and values may come already split into heads, their bias added.
  const bool split = op.rank(kK) == 4;
  require(op.rank(kV) == op.rank(kK) && (split || op.rank(kK) == 3),
          "the key {} and the value {} must both have rank 3 or 4", op.shape(kK), op.shape(kV));
  AttentionGraph graph(op);
  const Shape& query = op.shape(kQ);
  std::vector<ValueId> inputs;
  int64_t bias_start = 0;
  for (const size_t input : {kQ, kK, kV}) {
    ValueId value = graph.input(input);
    if (op.has_input(kBias) && op.rank(input) == 3) {
      const int64_t width = op.shape(input)[2];
      value = graph.add(
          "Add", {value, graph.slice(graph.input(kBias), 0, bias_start, bias_start + width)});
      bias_start += width;
    }
    inputs.push_back(value);
  }
  const Shape swap_middle{0, 2, 1, 3};
  if (split) {
    const Shape by_head{query[0], query[1], graph.heads, query[2] / graph.heads};
    inputs[kQ] = graph.transpose(graph.reshape(inputs[kQ], by_head), swap_middle);
  }
  const bool has_past = op.has_input(kPastKey);
  require(!has_past || op.rank(kPastKey) == 4, "past_key must have rank 4");
  const int64_t keys = op.shape(kK)[split ? 2 : 1] + (has_past ? op.shape(kPastKey)[2] : 0);
  inputs.insert(inputs.end(), {graph.score_bias(kMask, kScoreBias, query[0], keys),
                               graph.input(kPastKey), graph.input(kPastValue)});
  std::vector<ValueId> outputs =
      graph.attend(inputs, op.has_output(1) || op.has_output(2), query[1] > 1);
  if (split) {
    outputs[0] = graph.reshape(graph.transpose(outputs[0], swap_middle),
                               {query[0], query[1], graph.heads * op.shape(kV)[3]});
  }
  outputs.resize(op.output_count(), kNoValue);
  return graph.finish(outputs);
}

/// com.microsoft's Attention after its projection, which is a MatMul of its own so that the weights
/// are packed once.
Kernel projected_attention(Prepare& op) {
  enum : size_t { kPacked, kMask, kPast, kScoreBias };
  const Attributes& attributes = op.attributes();
  require(attributes.integer_or("do_rotary", 0) == 0 &&
              attributes.integer_or("past_present_share_buffer", 0) == 0,
          "do_rotary and past_present_share_buffer are not supported");
  const Shape& packed = op.shape(kPacked);
  require(packed.size() == 3, "the input must have rank 3");
  Shape widths(attributes.integers("qkv_hidden_sizes"));
  if (widths.empty()) widths = Shape::filled(3, packed[2] / 3);
  require(widths.size() == 3, "qkv_hidden_sizes must have 3 entries");

  AttentionGraph graph(op);
  std::vector<ValueId> inputs =
      graph.add_many(3, "Split", {graph.input(kPacked), graph.integers(widths)}, {{"axis", 2}});
  const bool has_past = op.has_input(kPast);
  require(!has_past || (op.rank(kPast) == 5 && op.shape(kPast)[0] == 2),
          "past must be [2,batch,heads,positions,depth]");
  const int64_t keys = packed[1] + (has_past ? op.shape(kPast)[3] : 0);
  inputs.push_back(graph.score_bias(kMask, kScoreBias, packed[0], keys));
  for (int64_t half = 0; has_past && half < 2; ++half) {
    inputs.push_back(graph.reshape(graph.slice(graph.input(kPast), 0, half, half + 1),
                                   op.shape(kPast).slice(1)));
  }
  const std::vector<ValueId> outputs = graph.attend(inputs, op.has_output(1), true);
  if (!op.has_output(1)) return graph.finish({outputs[0]});
  const ValueId both = graph.add("Concat", {outputs[1], outputs[2]}, {{"axis", 0}});
  return graph.finish({outputs[0], graph.reshape(both, {2, packed[0], graph.heads, keys,
                                                        widths[1] / graph.heads})});
}

constexpr std::string_view kNeeds =
    "Attention Reshape Slice Split Concat Transpose Add Where And Less Greater GreaterOrEqual";

constexpr OpRow kRows[] = {
    {"com.microsoft:MultiHeadAttention", {1}, multi_head_attention, Purity::pure, kNeeds},
    {"onnxrun:ProjectedAttention", {1}, projected_attention, Purity::pure, kNeeds},
};

}  // namespace

std::span<const OpRow> contrib_multi_head_ops() { return selected<kRows>(); }

}  // namespace onnxrun
