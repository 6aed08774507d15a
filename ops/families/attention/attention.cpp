// Attention as ONNX defines it.

#include <optional>

#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/attention/cache.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kQ, kK, kV, kMask, kPastKey, kPastValue, kKeyCounts };
enum Output : size_t { kY, kPresentKey, kPresentValue, kScores };

int64_t window_size(const Attributes& attributes, std::string_view name) {
  const int64_t size = attributes.integer_or(name, -1);
  require(size >= -1, "{} must be at least -1, not {}", name, size);
  return size < 0 ? AttentionPlan::kUnbounded : std::min(size, AttentionPlan::kUnbounded);
}

void read_options(const Attributes& attributes, AttentionPlan& plan) {
  if (attributes.has("scale")) plan.scale = attributes.real("scale");
  plan.softcap = attributes.real_or("softcap", 0);
  plan.before = window_size(attributes, "left_window_size");
  plan.after = window_size(attributes, "right_window_size");
  if (attributes.integer_or("is_causal", 0) != 0) plan.after = 0;
  plan.window_is_a_mask = true;
  const int64_t stage = attributes.integer_or("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode must be 0 to 3, not {}", stage);
  plan.stage = static_cast<AttentionPlan::Stage>(stage);
}

/// The keys or the values: an input as it is, or appended to a cache.
class Memory {
 public:
  Memory(Prepare& op, Input input, Input past, Output present)
      : input_(input),
        fresh_(Heads::of(op.shape(input), op.attributes().integer_or("kv_num_heads", 0))),
        past_(past_positions(op, past, fresh_)),
        all_(fresh_) {
    all_.positions += past_;
    if (op.has_input(past) || op.has_output(present)) {
      cache_.emplace(op, past, present, all_.shape());
    }
  }

  const Heads& heads() const { return all_; }
  int64_t past() const { return past_; }

  /// Returns the tensor to read, and its strides.
  Tensor gather(Run& run, HeadStrides& strides) const {
    if (!cache_) return run.input(input_);
    Tensor storage = cache_->extend(run);
    for (int64_t b = 0; storage.size() > 0 && b < fresh_.batch; ++b) {
      Cache::write(fresh_, run.in(input_), b, storage, past_);
    }
    strides = Heads::of(storage.shape()).strides;
    return storage;
  }

 private:
  Input input_;
  Heads fresh_;
  int64_t past_;
  Heads all_;
  std::optional<Cache> cache_;
};

template <class T>
void run_attention(Run& run, AttentionPlan plan, const Memory& keys, const Memory& values,
                   int64_t unmasked_keys) {
  const Tensor k = keys.gather(run, plan.k);
  const Tensor v = values.gather(run, plan.v);
  if (run.output(kY).size() == 0 && !(run.has_output(kScores) && plan.keys > 0)) return;
  const int64_t* counts = run.in<int64_t>(kKeyCounts);
  const auto spans = [&](int64_t b) -> KeySpan {
    if (!counts) return {unmasked_keys, keys.past()};
    require(counts[b] >= 0 && counts[b] <= plan.keys,
            "nonpad_kv_seqlen has {}, but there are {} keys", counts[b], plan.keys);
    return {std::min(counts[b], unmasked_keys), counts[b] - plan.queries};
  };
  const AttentionScratch<T> scratch(run, plan, run.has_input(kMask) ? &run.input(kMask) : nullptr);
  attend(plan,
         AttentionData<T>{.q = run.in<T>(kQ),
                          .k = k.data<T>().data(),
                          .v = v.data<T>().data(),
                          .y = run.out<T>(kY),
                          .scratch = scratch.kernel,
                          .mask = scratch.mask,
                          .scores = run.out<T>(kScores),
                          .spans = spans},
         run.pool());
}

Kernel attention(Prepare& op) {
  if (op.dtype(kV) != op.dtype(kQ)) {
    return run_converted(op, DType::float64,
                         {op.dtype(kQ), op.dtype(kQ), op.dtype(kV), op.dtype(kQ)});
  }
  require(op.rank(kK) == op.rank(kQ) && op.rank(kV) == op.rank(kQ),
          "Q {}, K {} and V {} must have the same rank", op.shape(kQ), op.shape(kK), op.shape(kV));
  const Heads queries = Heads::of(op.shape(kQ), op.attributes().integer_or("q_num_heads", 0));
  require(op.has_input(kPastKey) == op.has_input(kPastValue),
          "past_key and past_value go together");
  const Memory keys(op, kK, kPastKey, kPresentKey);
  const Memory values(op, kV, kPastValue, kPresentValue);
  AttentionPlan plan = plan_attention(queries, keys.heads(), values.heads());
  read_options(op.attributes(), plan);

  int64_t unmasked_keys = plan.keys;
  if (op.has_input(kMask)) {
    // From version 24 on, a short mask hides the remaining keys, even when its length is 1.
    const int64_t covered = plan_mask(plan, op.shape(kMask));
    const bool broadcasts = covered == 1 && (op.version() < 24 || op.rank(kMask) == 0);
    require(covered <= plan.keys || covered == 1, "the mask {} is longer than the {} keys",
            op.shape(kMask), plan.keys);
    if (!broadcasts) unmasked_keys = std::min(covered, plan.keys);
  }
  if (op.has_input(kKeyCounts)) {
    require(!op.has_input(kPastKey), "nonpad_kv_seqlen does not go with past_key");
    require(op.size(kKeyCounts) == plan.batch, "nonpad_kv_seqlen must be [{}], not {}", plan.batch,
            op.shape(kKeyCounts));
  }
  declare_result(op, plan, op.rank(kQ));
  op.output(kScores, op.dtype(kQ), {plan.batch, plan.heads, plan.queries, plan.keys});
  return dispatch<float, double>(op.dtype(kQ), [&]<class T>(T) -> Kernel {
    return [=](Run& run) { run_attention<T>(run, plan, keys, values, unmasked_keys); };
  });
}

Kernel attention_of_any_type(Prepare& op) {
  const bool is_narrow = size_of(op.dtype(kQ)) < sizeof(float);
  if (is_narrow && op.dtype(kV) == op.dtype(kQ)) return run_widened_around_caches(op, kPastKey);
  const bool is_widened = op.node().schema == nullptr;
  return is_widened ? attention(op) : widened<attention>(op);
}

void infer_attention(const Infer& op) {
  if (!op.has_rank(kQ) || !op.has_rank(kK) || !op.has_rank(kV)) return;
  // The keys or the values, after those of the past.
  const auto remembered = [&](Input input, Input past) {
    Shape shape = heads_shape(op.shape(input), op.attributes().integer_or("kv_num_heads", 0));
    if (op.has_input(past)) shape[2] = computed(std::plus(), shape[2], shape_or(op, past, 4)[2]);
    return shape;
  };
  const Shape queries = heads_shape(op.shape(kQ), op.attributes().integer_or("q_num_heads", 0));
  const Shape keys = remembered(kK, kPastKey);
  const Shape values = remembered(kV, kPastValue);
  op.output(kY, attended_shape(queries, values[3], op.rank(kQ)));
  op.output(kPresentKey, keys);
  op.output(kPresentValue, values);
  op.output(kScores, {queries[0], queries[1], queries[2], keys[2]});
}

constexpr OpRow kRows[] = {
    {"Attention",
     {23, 24, 25},
     attention_of_any_type,
     {.shape = infer_attention, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> attention_ops() { return selected<kRows>(); }

}  // namespace onnxrun
