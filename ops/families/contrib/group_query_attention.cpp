// com.microsoft's GroupQueryAttention.

#include <cmath>
#include <optional>

#include "ops/common/widened.hpp"
#include "ops/families/attention/cache.hpp"
#include "ops/families/attention/rotary.hpp"
#include "ops/families/contrib/by_token.hpp"
#include "ops/families/contrib/staged_cache.hpp"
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
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryCounts,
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

/// RMSNormalization of each head, into a dense [batch, heads, positions, depth].
void normalize_heads(const Heads& heads, const float* x, const float* weights, float epsilon,
                     float* y) {
  const Shape rows = heads.shape().slice(0, 3);
  const Shape strides{heads.strides.batch, heads.strides.head, heads.strides.position};
  for (int64_t i = 0, count = rows.elements(); i < count; ++i) {
    const float* row = x + offset_of(i, rows, strides);
    float squares = 0;
    for (int64_t j = 0; j < heads.depth; ++j) squares += row[j] * row[j];
    const float factor = 1 / std::sqrt(squares / heads.depth + epsilon);
    for (int64_t j = 0; j < heads.depth; ++j) *y++ = row[j] * factor * weights[j];
  }
}

bool is_staged(const Attributes& attributes) {
  return attributes.integer("sliding_window_cache") != 0 ||
         attributes.text("k_quant_type") != "NONE" || attributes.text("v_quant_type") != "NONE";
}

/// Each sequence of the batch has its own length. The cache is as long as the longest, or longer,
/// unless it slides.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Prepare& op)
      : sources_(find_sources(op)), total_(to_integer(op.read(kTotalLength))) {
    const auto& [q, k, v] = sources_;
    plan_ = plan_attention(q.heads, k.heads, v.heads);
    // A layer that shares another's cache brings no keys of its own.
    require(k.heads.positions == plan_.queries || k.heads.positions == 0,
            "there must be as many new keys as queries, or none");
    for (const size_t input : {kLastPositions, kQueryCounts}) {
      if (!op.has_input(input)) continue;
      require(op.size(input) == plan_.batch, "seqlens_k and query_seqlens must be [{}], not {}",
              plan_.batch, op.shape(input));
    }
    plan_.keys = total_;
    read_options(op);
    read_embeddings(op);
    declare_caches(op);
    declare_result(op, plan_, 3);
    op.output(kScores, DType::float32, {plan_.batch, plan_.heads, plan_.queries, total_});
  }

  void operator()(Run& run) const {
    const bool embeds = tables_ || run.has_input(kQueryNorm);
    const size_t embedded_size =
        embeds ? plan_.batch * (plan_.heads + plan_.key_heads) * plan_.queries * plan_.depth : 0;
    const size_t staged_size = staged_[0] ? staged_[0]->room() + staged_[1]->room() : 0;
    const AttentionScratch<float> scratch(run, plan_,
                                          run.has_input(kBias) ? &run.input(kBias) : nullptr,
                                          embedded_size + plan_.heads + staged_size);
    float* spare = scratch.extra;
    std::array<HeadArray, 3> in{};
    for (const size_t i : {kQuery, kKey, kValue}) {
      in[i] = {sources_[i].heads, sources_[i].elements(run)};
      if (!embeds || i == kValue) continue;
      in[i] = embed(run, i, in[i], spare);
      spare += in[i].heads.shape().elements();
    }
    const float* sinks = run.in<float>(kSinks);
    if (!sinks && smooth_) sinks = spare;
    spare = std::fill_n(spare, plan_.heads, 0.0F);

    AttentionPlan plan = plan_;
    plan.q = in[kQuery].heads.strides;
    AttentionData<float> data{.q = in[kQuery].elements,
                              .y = run.out<float>(kY),
                              .scratch = scratch.kernel,
                              .mask = scratch.mask,
                              .sinks = sinks,
                              .scores = run.out<float>(kScores)};
    if (staged_[0]) {
      for (int64_t b = 0; b < plan_.batch; ++b) attend_staged(run, plan, data, in, b, spare);
    } else {
      attend_in_place(run, plan, data, in);
    }
    if (data.scores && plan.stage == AttentionPlan::Stage::masked) clear_unseen_scores(run);
  }

 private:
  void read_options(Prepare& op) {
    const Attributes& attributes = op.attributes();
    if (attributes.real_or("scale", 0) != 0) plan_.scale = attributes.real("scale");
    plan_.softcap = attributes.real_or("softcap", 0);
    if (attributes.integer("causal") != 0) plan_.after = 0;
    // The window counts the query's own position.
    const int64_t window = attributes.integer("local_window_size");
    if (window >= 0) plan_.before = std::min(window - 1, AttentionPlan::kUnbounded);
    using Stage = AttentionPlan::Stage;
    plan_.stage = attributes.integer("qk_output") == 2 ? Stage::probabilities : Stage::masked;
    smooth_ = attributes.integer("smooth_softmax") == 1;
    if (op.has_input(kBias)) {
      require(plan_mask(plan_, op.shape(kBias)) >= total_, "attention_bias {} has under {} keys",
              op.shape(kBias), total_);
    }
    require(!op.has_input(kSinks) || op.size(kSinks) == plan_.heads, "head_sink must be [{}]",
            plan_.heads);
  }

  void read_embeddings(Prepare& op) {
    const Attributes& attributes = op.attributes();
    if (op.has_input(kQueryNorm) || op.has_input(kKeyNorm)) {
      for (const size_t input : {kQueryNorm, kKeyNorm}) {
        require(op.has_input(input) && op.size(input) == plan_.depth,
                "q_norm_weight and k_norm_weight must both be [{}]", plan_.depth);
      }
      const float epsilon = attributes.real("qk_norm_epsilon");
      epsilons_ = {attributes.real_or("q_norm_epsilon", epsilon),
                   attributes.real_or("k_norm_epsilon", epsilon)};
    }
    if (attributes.integer_or("do_rotary", 0) == 0) return;
    require(op.has_input(kCos) && op.has_input(kSin) && op.rank(kCos) == 2,
            "do_rotary needs cos_cache and sin_cache of rank 2");
    tables_.emplace(op, kCos, plan_.depth, 2 * op.shape(kCos)[1],
                    attributes.integer_or("rotary_interleaved", 0) != 0);
    if (!op.has_input(kPositions)) return;
    const Shape& positions = op.shape(kPositions);
    require(positions.size() == 2 && positions[0] == plan_.batch && positions[1] >= plan_.queries,
            "position_ids must be [{},{}], not {}", plan_.batch, plan_.queries, positions);
  }

  void declare_caches(Prepare& op) {
    const bool slides = op.attributes().integer("sliding_window_cache") != 0;
    require(!slides || !op.has_output(kScores), "a sliding cache does not go with qk_output");
    int64_t past[2];
    for (const size_t i : {0, 1}) {
      const Heads& fresh = sources_[kKey + i].heads;
      const CacheFormat format(op, i == 0 ? "k_quant_type" : "v_quant_type", kKeyScale + i, fresh);
      const bool is_widened = op.node().schema == nullptr;
      require(!op.has_input(kPastKey + i) || op.dtype(kPastKey + i) == format.dtype || is_widened,
              "the cache is {}, but must be {}", op.dtype(kPastKey + i), format.dtype);
      Heads stored = fresh;
      stored.depth = format.row_elements;
      past_ = past[i] = past_positions(op, kPastKey + i, stored);
      // With query_seqlens, the total is only a bound.
      const bool fits = slides || op.has_input(kQueryCounts) || total_ <= past_ + fresh.positions;
      require(fits && total_ >= (slides ? 0 : plan_.queries),
              "total_sequence_length is {}, with {} new tokens and a cache of {}", total_,
              fresh.positions, past_);
      stored.positions = std::max(total_, past_);
      if (is_staged(op.attributes())) {
        staged_[i].emplace(op, kPastKey + i, kPresentKey + i, format, fresh, past_, total_);
      } else {
        caches_[i].emplace(op, kPastKey + i, kPresentKey + i, stored.shape());
      }
    }
    require(past[0] == past[1], "the two caches differ in length");
  }

  bool is_first_prompt(const Run& run) const {
    return total_ == plan_.queries && !run.has_input(kQueryCounts);
  }

  /// A first prompt is padded on the right; later tokens end where their sequence does.
  KeySpan span(const Run& run, int64_t b) const {
    const int64_t count = int64_t{run.in<int32_t>(kLastPositions)[b]} + 1;
    const int64_t queries = run.has_input(kQueryCounts) ? run.in<int32_t>(kQueryCounts)[b]
                            : is_first_prompt(run)      ? count
                                                        : plan_.queries;
    require(count <= total_ && queries >= 0 && queries <= std::min(count, plan_.queries),
            "seqlens_k has {}, with {} new tokens of {} in all", count - 1, queries, total_);
    return {count, count - queries};
  }

  /// The tokens of a sequence that the cache had before, and the rows that are appended to them.
  Growth growth(const Run& run, int64_t b) const {
    const KeySpan keys = span(run, b);
    const int64_t fresh = sources_[kKey].heads.positions;
    if (fresh == 0) return {keys.count, 0};
    const bool drops_padding = run.has_input(kQueryCounts) || (staged_[0] && staged_[0]->slides());
    return {keys.first_query, drops_padding ? keys.count - keys.first_query : fresh};
  }

  /// Normalises and rotates the queries or the keys.
  HeadArray embed(Run& run, size_t which, HeadArray x, float* room) const {
    const HeadArray y{Heads::of(x.heads.shape()), room};
    if (const float* weights = run.in<float>(kQueryNorm + which)) {
      normalize_heads(x.heads, x.elements, weights, epsilons_[which], room);
      x = y;
    }
    if (!tables_) return y;
    const int64_t* given = run.in<int64_t>(kPositions);
    const auto position = [&](int64_t b, int64_t token) {
      if (given) return is_first_prompt(run) ? given[0] + token : given[b * plan_.queries + token];
      const KeySpan keys = span(run, b);
      // The padding of a chunk may lie beyond the tables.
      const bool is_padding = keys.first_query + token >= keys.count && !is_first_prompt(run);
      return is_padding ? 0 : keys.first_query + token;
    };
    tables_->apply(run, x.heads, x.elements, y.heads.strides, room, position);
    return y;
  }

  /// What follows a sequence's newest token is zero.
  Tensor append(Run& run, const Cache& cache, HeadArray fresh) const {
    Tensor storage = cache.extend(run);
    const HeadStrides strides = Heads::of(storage.shape()).strides;
    const int64_t length = cache.is_in_place(run) ? total_ : storage.shape()[2];
    const int64_t depth = fresh.heads.depth;
    for (int64_t b = 0; storage.size() > 0 && b < plan_.batch; ++b) {
      const auto [before, added] = growth(run, b);
      require(before <= past_, "seqlens_k needs {} past tokens, but the cache has {}", before,
              past_);
      fresh.heads.positions = added;
      Cache::write(fresh.heads, reinterpret_cast<const std::byte*>(fresh.elements), b, storage,
                   before);
      for (int64_t head = 0; head < plan_.key_heads; ++head) {
        float* rows = storage.data<float>().data() + strides.at(b, head, 0);
        std::fill(rows + (before + added) * depth, rows + length * depth, 0.0F);
      }
    }
    return storage;
  }

  void attend_in_place(Run& run, AttentionPlan plan, AttentionData<float> data,
                       const std::array<HeadArray, 3>& in) const {
    const Tensor keys = append(run, *caches_[0], in[kKey]);
    const Tensor values = append(run, *caches_[1], in[kValue]);
    if (run.output(kY).size() == 0) return;
    const auto spans = [&](int64_t b) { return span(run, b); };
    plan.k = Heads::of(keys.shape()).strides;
    plan.v = Heads::of(values.shape()).strides;
    data.k = keys.data<float>().data();
    data.v = values.data<float>().data();
    data.spans = spans;
    attend(plan, data, run.pool());
  }

  /// One sequence at a time, since a sliding cache begins at another position for each.
  void attend_staged(Run& run, AttentionPlan plan, AttentionData<float> data,
                     const std::array<HeadArray, 3>& in, int64_t b, float* room) const {
    const Growth step = growth(run, b);
    const HeadArray keys = staged_[0]->advance(run, b, in[kKey], step, room);
    const HeadArray values =
        staged_[1]->advance(run, b, in[kValue], step, room + staged_[0]->room());
    if (run.output(kY).size() == 0) return;
    const int64_t evicted = staged_[0]->evicted(step.before);
    const KeySpan whole = span(run, b);
    const auto spans = [&](int64_t) {
      return KeySpan{whole.count - evicted, whole.first_query - evicted};
    };
    plan.batch = 1;
    plan.k = keys.heads.strides;
    plan.v = values.heads.strides;
    data.k = keys.elements;
    data.v = values.elements;
    data.q += b * plan.q.batch;
    data.y += b * plan.y.batch;
    if (data.mask) data.mask += b * plan.mask.batch + evicted * plan.mask.element;
    if (data.scores) data.scores += b * plan.heads * plan.queries * plan.keys;
    data.spans = spans;
    attend(plan, data, run.pool());
  }

  /// The operator reports 0 for a key outside a query's window, where the kernel has -infinity.
  void clear_unseen_scores(const Run& run) const {
    float* row = run.out<float>(kScores);
    for (int64_t i = 0; i < plan_.batch * plan_.heads * plan_.queries; ++i, row += total_) {
      const KeySpan keys = span(run, i / (plan_.heads * plan_.queries));
      std::fill(row, row + plan_.first_key(keys, i % plan_.queries), 0.0F);
      std::fill(row + plan_.last_key(keys, i % plan_.queries), row + total_, 0.0F);
    }
  }

  std::array<Source, 3> sources_;
  int64_t total_;
  int64_t past_;
  AttentionPlan plan_;
  bool smooth_;
  /// Of the norms of the queries and the keys.
  std::array<float, 2> epsilons_{};
  std::optional<RotaryTables> tables_;
  /// For the keys and the values: either these or those.
  std::array<std::optional<Cache>, 2> caches_;
  std::array<std::optional<StagedCache>, 2> staged_;
};

Kernel group_query_attention(Prepare& op) {
  const DType dtype = op.dtype(kQuery);
  if (dtype == DType::float32) return GroupQueryAttention(op);
  if (!is_staged(op.attributes()) && op.dtype(kPastKey) == dtype && op.dtype(kPastValue) == dtype) {
    return run_widened_around_caches(op, kPastKey);
  }
  const DType cache = CacheFormat::type_of(op.attributes(), "k_quant_type", dtype);
  return run_converted(op, DType::float32, {dtype, cache, cache, dtype});
}

constexpr OpRow kRows[] = {
    {"com.microsoft:GroupQueryAttention", {1}, group_query_attention, kByToken},
};

}  // namespace

std::span<const OpRow> contrib_group_query_ops() { return selected<kRows>(); }

}  // namespace onnxrun
