// com.microsoft's MultiHeadAttention and its kin, as the standard Attention.

#include <cmath>
#include <limits>
#include <numeric>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/contrib/by_token.hpp"
#include "ops/families/families.hpp"
#include "runtime/executor/frame.hpp"

namespace onnxrun {
namespace {

constexpr size_t kNone = ~size_t{0};

/// Where an operator has the inputs that they all share.
struct Positions {
  size_t mask;
  size_t score_bias;
  size_t past_length;
  size_t beams = kNone;
};

class AttentionGraph : public Composite {
 public:
  /// `buffer` is how many positions the past has room for, which with past_sequence_length is more
  /// than it holds.
  AttentionGraph(Prepare& op, Positions at, int64_t batch, int64_t queries, int64_t buffer)
      : Composite(op),
        heads(op.attributes().integer("num_heads")),
        op_(op),
        at_(at),
        batch_(batch),
        queries_(queries),
        buffer_(buffer),
        past_(buffer) {
    require(heads > 0, "num_heads must be positive, not {}", heads);
    if (buffer == 0 || !op.has_input(at.past_length)) return;
    past_ = to_integer(op.read(at.past_length));
    require(past_ >= 0 && past_ <= buffer - queries,
            "past_sequence_length is {}, with {} new tokens and room for {}", past_, queries,
            buffer);
  }

  /// Takes queries, keys, values and the two pasts. Returns the result, the two presents if
  /// `with_cache`, and the scores if the node has a fourth output.
  std::vector<ValueId> attend(std::array<ValueId, 5> in, int64_t new_keys, bool with_cache) {
    const Attributes& given = op_.attributes();
    // A lone query sees all the keys, even those of cross-attention.
    const int64_t causal = queries_ > 1 ? given.integer_or("unidirectional", 0) : 0;
    Attributes attributes{{"q_num_heads", heads},
                          {"kv_num_heads", heads},
                          {"is_causal", causal},
                          {"qk_matmul_output_mode", 2}};
    if (given.real_or("scale", 0) != 0) attributes.set({"scale", given.real("scale")});
    const size_t count = op_.has_output(3) ? 4 : with_cache ? 3 : 1;
    const int64_t keys = past_ + new_keys;
    std::vector<ValueId> out = add_many(
        count, "Attention", {in[0], in[1], in[2], score_bias(keys), history(in[3]), history(in[4])},
        attributes);
    for (size_t i = 1; with_cache && past_ < buffer_ && i <= 2; ++i) {
      const ValueId buffer = in[2 + i];
      out[i] = add("Concat",
                   {slice(buffer, 2, 0, past_), slice(out[i], 2, past_, keys),
                    slice(buffer, 2, keys, buffer_)},
                   {{"axis", 2}});
    }
    if (count == 4 && op_.dtype(0) == DType::float32) {
      // Hidden keys get the least finite score.
      out[3] = add("Max", {out[3], scalar(std::numeric_limits<float>::lowest(), DType::float32)});
    }
    return out;
  }

  /// GPT-NeoX's rotary embedding of the first `rotated` elements of each head.
  ValueId rotate(ValueId x, int64_t rotated) {
    constexpr double kBase = 10000;
    const int64_t pairs = rotated / 2;
    Tensor angles(DType::float64, {1, queries_, pairs});
    for (int64_t i = 0; i < queries_ * pairs; ++i) {
      const int64_t position = past_ + i / pairs;
      angles.data<double>()[i] = position * std::pow(kBase, -2.0 * (i % pairs) / rotated);
    }
    const ValueId all = add("Expand", {constant(angles), integers({batch_, 1, 1})});
    const DType type = op_.dtype(0);
    return add("RotaryEmbedding", {x, cast(add("Cos", {all}), type), cast(add("Sin", {all}), type)},
               {{"num_heads", heads}, {"rotary_embedding_dim", rotated}});
  }

  const int64_t heads;

 private:
  ValueId counting(int64_t count) {
    Tensor numbers(DType::int32, {count});
    std::iota(numbers.data<int32_t>().begin(), numbers.data<int32_t>().end(), 0);
    return constant(numbers);
  }

  /// The part of a past that is in use. In a beam search each token comes from the beam named.
  ValueId history(ValueId buffer) {
    if (buffer == kNoValue || past_ == buffer_) return buffer;
    const ValueId used = slice(buffer, 2, 0, past_);
    if (!op_.has_input(at_.beams) || queries_ > 1) return used;
    const Shape& shape = op_.shape(at_.beams);
    require(shape.size() == 3 && shape.elements(0, 2) == batch_ && shape[2] >= past_,
            "cache_indirection must be [batch,beams,positions], not {}", shape);
    const ValueId first_beams =
        add("Mul", {reshape(counting(shape[0]), {shape[0], 1, 1}), scalar(shape[1], DType::int32)});
    const ValueId rows = add("Add", {slice(input(at_.beams), 2, 0, past_), first_beams});
    const ValueId each =
        add("Expand", {reshape(rows, {batch_, 1, past_, 1}), add("Shape", {used})});
    return add("GatherElements", {used, each});
  }

  /// What is added to the scores: a padding mask in any of its forms, and a bias.
  ValueId score_bias(int64_t keys) {
    const ValueId bias = input(at_.score_bias);
    const ValueId seen = op_.has_input(at_.mask) ? attended(keys) : kNoValue;
    if (seen == kNoValue) return bias;
    const DType type = op_.dtype(0);
    const ValueId filter = scalar(op_.attributes().real_or("mask_filter_value", -10000), type);
    const ValueId padding = add("Where", {seen, scalar(0, type), filter});
    return bias == kNoValue ? padding : add("Add", {padding, bias});
  }

  /// kNoValue for a mask that has no effect.
  ValueId attended(int64_t keys) {
    const Shape& shape = op_.shape(at_.mask);
    const ValueId mask = input(at_.mask);
    const auto positive = [&](ValueId x) { return add("Greater", {x, scalar(0, DType::int32)}); };
    // One value for all the keys shifts their scores alike.
    if (shape == Shape{batch_, 1} || shape == Shape{1, 1}) return kNoValue;
    if (shape.size() == 4) {
      require(shape[1] == 1 && std::min(shape[2], shape[3]) >= keys,
              "the mask must be [batch,1,positions,positions] for {} keys, not {}", keys, shape);
      return positive(slice(slice(mask, 2, keys - queries_, keys), 3, 0, keys));
    }
    if (shape.size() != 1) {
      require(
          (shape.size() == 2 || shape.size() == 3) && shape[0] == batch_ && shape.back() == keys,
          "the mask must be [{0},{1}] or [{0},queries,{1}], not {2}", batch_, keys, shape);
      return add("Unsqueeze",
                 {positive(mask), shape.size() == 3 ? integers({1}) : integers({1, 2})});
    }
    // Where each sequence ends. Then perhaps where each starts, or offsets that only a GPU needs.
    require(shape[0] == batch_ || shape[0] == 2 * batch_ || shape[0] == 3 * batch_ + 2,
            "the mask must be [{}], [{}] or [{}], not {}", batch_, 2 * batch_, 3 * batch_ + 2,
            shape);
    const ValueId positions = counting(keys);
    const auto bound = [&](int64_t first) {
      return reshape(slice(mask, 0, first, first + batch_), {batch_, 1, 1, 1});
    };
    const ValueId before_end = add("Less", {positions, bound(0)});
    if (shape[0] != 2 * batch_) return before_end;
    return add("And", {before_end, add("GreaterOrEqual", {positions, bound(batch_)})});
  }

  Prepare& op_;
  Positions at_;
  int64_t batch_;
  int64_t queries_;
  int64_t buffer_;
  int64_t past_;
};

enum : size_t { kQ, kK, kV };

struct Operand {
  ValueId value;
  Shape shape;
};

/// The queries, keys or values, from an input of their own or out of a packed one.
Operand unpack(Composite& graph, const Prepare& op, size_t which) {
  const size_t packed = !op.has_input(kK) ? kQ : !op.has_input(kV) ? kK : kNone;
  if (which < packed) return {graph.input(which), op.shape(which)};
  const int64_t parts = packed == kQ ? 3 : 2;
  const auto part = static_cast<int64_t>(which - packed);
  Shape shape = op.shape(packed);
  if (shape.size() == 3 && packed == kQ && shape[2] % parts == 0) {
    shape = {shape[0], shape[1], 1, parts, shape[2] / parts};
  }
  require(shape.size() == 5 && shape[3] == parts,
          "a packed input must be [batch,sequence,heads,{},depth], not {}", parts, shape);
  const Shape flat{shape[0], shape[1], shape[2] * shape[4]};
  const ValueId all = graph.reshape(graph.input(packed), shape);
  return {graph.reshape(graph.slice(all, 3, part, part + 1), flat), flat};
}

Kernel build_multi_head(Prepare& op, size_t bias, size_t past, Positions at) {
  const int64_t buffer = op.has_input(past) ? op.shape(past)[2] : 0;
  AttentionGraph graph(op, at, op.shape(kQ)[0], op.shape(kQ)[1], buffer);
  std::array in{unpack(graph, op, kQ), unpack(graph, op, kK), unpack(graph, op, kV)};
  auto& [q, k, v] = in;
  // Cross-attention's keys and values may come already split into heads, their bias added.
  const bool split = k.shape.size() == 4;
  require(q.shape.size() == 3 && v.shape.size() == k.shape.size() && (split || k.shape.size() == 3),
          "the query {} must have rank 3, and the key {} and the value {} both rank 3 or 4",
          q.shape, k.shape, v.shape);
  int64_t start = 0;
  for (auto& [value, shape] : in) {
    if (!op.has_input(bias) || shape.size() != 3) continue;
    value = graph.add("Add", {value, graph.slice(graph.input(bias), 0, start, start + shape[2])});
    start += shape[2];
  }
  const Shape swap_middle{0, 2, 1, 3};
  if (split) {
    const Shape by_head{q.shape[0], q.shape[1], graph.heads, q.shape[2] / graph.heads};
    q.value = graph.transpose(graph.reshape(q.value, by_head), swap_middle);
  }
  std::vector<ValueId> outputs =
      graph.attend({q.value, k.value, v.value, graph.input(past), graph.input(past + 1)},
                   k.shape[split ? 2 : 1], op.has_output(1) || op.has_output(2));
  if (split) {
    outputs[0] = graph.reshape(graph.transpose(outputs[0], swap_middle),
                               {q.shape[0], q.shape[1], graph.heads * v.shape[3]});
  }
  outputs.resize(op.output_count(), kNoValue);
  return graph.finish(outputs);
}

/// All the sizes that build_multi_head() looks at. With the usual masks, these stay the same while
/// the past grows.
std::vector<int64_t> sizes_built_for(const Prepare& op, size_t past, Positions at) {
  const int64_t positions = op.has_input(past) ? op.shape(past)[2] : 0;
  const auto shape_of = [&](size_t input) {
    return op.has_input(input) ? op.shape(input) : Shape();
  };
  Shape mask = shape_of(at.mask);
  const bool grows = (mask.size() == 2 || mask.size() == 3) && mask.back() != 1;
  if (grows) mask.back() -= positions;
  std::vector<int64_t> sizes{grows || !op.has_input(at.mask) ? -1 : positions};
  for (const Shape& shape : {shape_of(kQ), shape_of(kK), shape_of(kV), mask}) {
    sizes.push_back(static_cast<int64_t>(shape.size()));
    sizes.insert(sizes.end(), shape.begin(), shape.end());
  }
  return sizes;
}

Kernel multi_head(Prepare& op, size_t bias, size_t past, Positions at) {
  require(op.rank(kQ) >= 3, "the query must be [batch,sequence,hidden], not {}", op.shape(kQ));
  require(!op.has_input(past) || op.rank(past) == 4, "past_key must have rank 4");
  const auto build = [&] { return build_multi_head(op, bias, past, at); };
  if (op.has_input(at.past_length)) return build();
  // At every length the caches go straight to Attention, which may keep them.
  for (size_t i = 0; i < 2; ++i) op.feeds_back(1 + i, past + i);
  return Frame::built_once(op, sizes_built_for(op, past, at), build);
}

Kernel multi_head_attention(Prepare& op) {
  enum : size_t { kBias = 3, kMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  return multi_head(op, kBias, kPastKey, {kMask, kScoreBias, kPastLength, kBeams});
}

Kernel decoder_masked_multi_head_attention(Prepare& op) {
  enum : size_t { kMask = 3, kScoreBias, kPastKey, kPastValue, kPastLength, kWidth, kBeams, kBias };
  return multi_head(op, kBias, kPastKey, {kMask, kScoreBias, kPastLength, kBeams});
}

/// com.microsoft's Attention after its projection, which is a product of its own so that the
/// weights are packed once.
Kernel projected_attention(Prepare& op) {
  enum : size_t { kPacked, kMask, kPast, kScoreBias, kPastLength };
  const Attributes& attributes = op.attributes();
  const Shape& packed = op.shape(kPacked);
  require(packed.size() == 3, "the input must have rank 3");
  Shape widths(attributes.integers("qkv_hidden_sizes"));
  if (widths.empty()) widths = Shape::filled(3, packed[2] / 3);
  require(widths.size() == 3, "qkv_hidden_sizes must have 3 entries");
  const bool has_past = op.has_input(kPast);
  require(!has_past || (op.rank(kPast) == 5 && op.shape(kPast)[0] == 2),
          "past must be [2,batch,heads,positions,depth]");
  const bool shares = attributes.integer_or("past_present_share_buffer", 0) != 0;
  require(!shares || op.has_input(kPastLength),
          "past_present_share_buffer needs past_sequence_length");

  AttentionGraph graph(op, {kMask, kScoreBias, shares ? kPastLength : kNone}, packed[0], packed[1],
                       has_past ? op.shape(kPast)[3] : 0);
  const std::vector<ValueId> parts =
      graph.add_many(3, "Split", {graph.input(kPacked), graph.integers(widths)}, {{"axis", 2}});
  std::array in{parts[kQ], parts[kK], parts[kV], kNoValue, kNoValue};
  if (attributes.integer_or("do_rotary", 0) != 0) {
    const int64_t depth = widths[kQ] / graph.heads;
    const int64_t rotated = attributes.integer_or("rotary_embedding_dim", 0);
    require(rotated >= 0 && rotated <= depth && depth <= packed[2],
            "cannot rotate {} of a head's {} elements", rotated, depth);
    for (const size_t i : {kQ, kK}) in[i] = graph.rotate(in[i], rotated == 0 ? depth : rotated);
  }
  for (int64_t half = 0; has_past && half < 2; ++half) {
    in[3 + half] =
        graph.reshape(graph.slice(graph.input(kPast), 0, half, half + 1), op.shape(kPast).slice(1));
  }
  std::vector<ValueId> out = graph.attend(in, packed[1], op.has_output(1));
  if (!op.has_output(1)) return graph.finish({out[0]});
  for (const size_t i : {1, 2}) out[i] = graph.add("Unsqueeze", {out[i], graph.integers({0})});
  return graph.finish({out[0], graph.add("Concat", {out[1], out[2]}, {{"axis", 0}})});
}

constexpr OpRow row(std::string_view name, Kernel (*prepare)(Prepare&)) {
  return {name,
          {1},
          prepare,
          kByToken,
          "Add And Attention Concat Cos Expand GatherElements Greater GreaterOrEqual Less Max Mul "
          "Reshape RotaryEmbedding Shape Sin Slice Split Transpose Unsqueeze Where"};
}

constexpr OpRow kRows[] = {
    row("com.microsoft:MultiHeadAttention", multi_head_attention),
    row("com.microsoft:DecoderMaskedMultiHeadAttention", decoder_masked_multi_head_attention),
    row("onnxrun:ProjectedAttention", projected_attention),
};

}  // namespace

std::span<const OpRow> contrib_multi_head_ops() { return selected<kRows>(); }

}  // namespace onnxrun
