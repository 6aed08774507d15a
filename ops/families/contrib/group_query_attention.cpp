// com.microsoft's GroupQueryAttention.

#include <optional>
#include <utility>

#include "ops/common/widened.hpp"
#include "ops/families/attention/cache.hpp"
#include "ops/families/attention/rotary.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

enum Input : size_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSinks,
  kFirstUnsupported,
};
enum Output : size_t { kY, kPresentKey, kPresentValue, kScores };

/// Queries, keys or values: an input of their own, or some heads of a packed one.
struct Source {
  const float* elements(const Run& run) const { return run.in<float>(input) + offset; }

  size_t input;
  Heads heads;
  int64_t offset = 0;
};

std::array<Source, 3> find_sources(const Prepare& op) {
  const int64_t heads = op.attributes().integer("num_heads");
  const int64_t key_heads = op.attributes().integer("kv_num_heads");
  require(heads > 0 && key_heads > 0 && key_heads <= heads && heads < INT32_MAX,
          "{} query heads and {} key heads do not go together", heads, key_heads);
  require(op.has_input(kKey) == op.has_input(kValue), "key and value go together");
  const auto own = [&](size_t input, int64_t count) {
    require(op.rank(input) == 3, "{} must be [batch,sequence,hidden]", op.shape(input));
    return Source{input, Heads::of(op.shape(input), count)};
  };
  if (op.has_input(kKey)) return {own(kQuery, heads), own(kKey, key_heads), own(kValue, key_heads)};
  const Heads packed = own(kQuery, heads + 2 * key_heads).heads;
  return {{{kQuery, packed.some(heads)},
           {kQuery, packed.some(key_heads), heads * packed.depth},
           {kQuery, packed.some(key_heads), (heads + key_heads) * packed.depth}}};
}

void refuse_unsupported(const Prepare& op) {
  const Attributes& attributes = op.attributes();
  for (size_t input = kFirstUnsupported; input < op.input_count(); ++input) {
    require(!op.has_input(input), "input {} is not supported", input);
  }
  require(attributes.text("k_quant_type") == "NONE" && attributes.text("v_quant_type") == "NONE" &&
              attributes.integer("sliding_window_cache") == 0,
          "quantised and sliding caches are not supported");
}

/// Each sequence of the batch has its own length. The cache is as long as the longest, or longer.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Prepare& op)
      : sources_(find_sources(op)), total_(to_integer(op.read(kTotalLength))) {
    refuse_unsupported(op);
    const auto& [q, k, v] = sources_;
    plan_ = plan_attention(q.heads, k.heads, v.heads);
    past_ = past_positions(op, kPastKey, k.heads);
    require(past_ == past_positions(op, kPastValue, v.heads), "the two caches differ in length");
    require(k.heads.positions == plan_.queries, "there must be as many new keys as queries");
    require(total_ >= plan_.queries && total_ <= past_ + plan_.queries,
            "total_sequence_length is {}, with {} new tokens and a cache of {}", total_,
            plan_.queries, past_);
    require(op.size(kLastPositions) == plan_.batch, "seqlens_k must be [{}], not {}", plan_.batch,
            op.shape(kLastPositions));
    plan_.keys = total_;
    read_options(op);
    const int64_t length = std::max(total_, past_);
    keys_.emplace(op, kPastKey, kPresentKey,
                  Shape{plan_.batch, plan_.key_heads, length, plan_.depth});
    values_.emplace(op, kPastValue, kPresentValue,
                    Shape{plan_.batch, plan_.key_heads, length, plan_.value_depth});
    declare_result(op, plan_, 3);
    op.output(kScores, DType::float32, {plan_.batch, plan_.heads, plan_.queries, total_});
  }

  void operator()(Run& run) const {
    const int32_t* last_positions = run.in<int32_t>(kLastPositions);
    // A first prompt is padded on the right; later tokens end where their sequence does.
    const auto spans = [&](int64_t b) -> KeySpan {
      const int64_t count = int64_t{last_positions[b]} + 1;
      const int64_t past = total_ == plan_.queries ? 0 : count - plan_.queries;
      require(count >= 0 && count <= total_ && past >= 0,
              "seqlens_k has {}, with {} new tokens of {} in all", count - 1, plan_.queries,
              total_);
      return {count, past};
    };
    const size_t rotated_size =
        tables_ ? plan_.batch * (plan_.heads + plan_.key_heads) * plan_.queries * plan_.depth : 0;
    const AttentionScratch<float> scratch(
        run, plan_, run.has_input(kBias) ? &run.input(kBias) : nullptr, rotated_size + plan_.heads);

    std::array<Heads, 3> heads{};
    std::array<const float*, 3> elements{};
    float* spare = scratch.extra;
    for (const size_t i : {kQuery, kKey, kValue}) {
      heads[i] = sources_[i].heads;
      elements[i] = sources_[i].elements(run);
      if (!tables_ || i == kValue) continue;
      heads[i] = Heads::of(heads[i].shape());
      const int64_t* given = run.in<int64_t>(kPositions);
      tables_->apply(run, sources_[i].heads, elements[i], heads[i].strides, spare,
                     [&](int64_t b, int64_t token) {
                       return given ? given[b * plan_.queries + token]
                                    : spans(b).first_query + token;
                     });
      elements[i] = std::exchange(spare, spare + heads[i].shape().elements());
    }
    const Tensor keys = append(run, *keys_, heads[kKey], elements[kKey], spans);
    const Tensor values = append(run, *values_, heads[kValue], elements[kValue], spans);
    if (run.output(kY).size() == 0) return;

    const float* sinks = run.in<float>(kSinks);
    if (!sinks && smooth_) {
      std::fill_n(spare, plan_.heads, 0.0F);
      sinks = spare;
    }
    AttentionPlan plan = plan_;
    plan.q = heads[kQuery].strides;
    plan.k = Heads::of(keys.shape()).strides;
    plan.v = Heads::of(values.shape()).strides;
    attend(plan,
           AttentionData<float>{elements[kQuery], keys.data<float>().data(),
                                values.data<float>().data(), run.out<float>(kY), scratch.kernel,
                                scratch.mask, sinks, run.out<float>(kScores), spans},
           run.pool());
  }

 private:
  void read_options(Prepare& op) {
    const Attributes& attributes = op.attributes();
    if (attributes.real_or("scale", 0) != 0) plan_.scale = attributes.real("scale");
    plan_.softcap = attributes.real_or("softcap", 0);
    if (attributes.integer("causal") != 0) plan_.after = 0;
    // The window counts the query's own position.
    const int64_t window = attributes.integer("local_window_size");
    if (window > 0) plan_.before = std::min(window - 1, AttentionPlan::kUnbounded);
    using Stage = AttentionPlan::Stage;
    plan_.stage = attributes.integer("qk_output") == 2 ? Stage::probabilities : Stage::masked;
    smooth_ = attributes.integer("smooth_softmax") == 1;
    if (op.has_input(kBias)) {
      require(plan_mask(plan_, op.shape(kBias)) >= total_, "attention_bias {} has under {} keys",
              op.shape(kBias), total_);
    }
    require(!op.has_input(kSinks) || op.size(kSinks) == plan_.heads, "head_sink must be [{}]",
            plan_.heads);
    if (attributes.integer_or("do_rotary", 0) == 0) return;
    require(op.has_input(kCos) && op.has_input(kSin) && op.rank(kCos) == 2,
            "do_rotary needs cos_cache and sin_cache of rank 2");
    tables_.emplace(op, kCos, plan_.depth, 2 * op.shape(kCos)[1],
                    attributes.integer_or("rotary_interleaved", 0) != 0);
    require(!op.has_input(kPositions) || op.shape(kPositions) == Shape{plan_.batch, plan_.queries},
            "position_ids must be [{},{}]", plan_.batch, plan_.queries);
  }

  /// What follows a sequence's newest token is zero.
  Tensor append(Run& run, const Cache& cache, const Heads& fresh, const float* elements,
                FunctionRef<KeySpan(int64_t)> spans) const {
    Tensor storage = cache.extend(run);
    const HeadStrides strides = Heads::of(storage.shape()).strides;
    const int64_t length = cache.grows_in_place() ? total_ : storage.shape()[2];
    for (int64_t b = 0; storage.size() > 0 && b < plan_.batch; ++b) {
      const int64_t first = spans(b).first_query;
      Cache::write(fresh, reinterpret_cast<const std::byte*>(elements), b, storage, first);
      for (int64_t head = 0; head < plan_.key_heads; ++head) {
        float* rows = storage.data<float>().data() + strides.at(b, head, 0);
        std::fill(rows + (first + plan_.queries) * fresh.depth, rows + length * fresh.depth, 0.0F);
      }
    }
    return storage;
  }

  std::array<Source, 3> sources_;
  int64_t total_;
  int64_t past_;
  AttentionPlan plan_;
  bool smooth_;
  std::optional<RotaryTables> tables_;
  std::optional<Cache> keys_;
  std::optional<Cache> values_;
};

Kernel group_query_attention(Prepare& op) { return GroupQueryAttention(op); }

constexpr OpRow kRows[] = {
    {"com.microsoft:GroupQueryAttention", {1}, widened<group_query_attention>},
};

}  // namespace

std::span<const OpRow> contrib_group_query_ops() { return selected<kRows>(); }

}  // namespace onnxrun
