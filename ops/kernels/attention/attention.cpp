#include "ops/kernels/attention/attention.hpp"

#include "ops/kernels/attention/hidden_keys.hpp"
#include "ops/kernels/gemm/panels.hpp"
#include "runtime/values/element_count.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/attention/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/attention/block-inl.hpp"
#include "ops/kernels/attention/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

using attention::kMostHeadsAtOnce;
using attention::partial_size;
using attention::QueryBlock;
using attention::QueryRow;
using attention::RoundedHead;

/// So few rows would leave threads idle, so their keys are cut into pieces. That is done for any
/// number of threads, or the results would depend on it.
constexpr int64_t kMostCutRows = 16;
constexpr int64_t kMostPieces = 8;
constexpr int64_t kLeastPiece = 256;

/// Rounding a head's keys and values costs as much as some 40 queries save. They are rounded in
/// blocks from the first key on, which a sliding window would not keep to.
bool rounds(const AttentionPlan& plan) {
  return plan.may_round && plan.queries * (plan.heads / plan.key_heads) >= 64 &&
         plan.queries >= 16 && plan.keys >= 32 && plan.depth >= 16 &&
         plan.before == AttentionPlan::kUnbounded;
}

int64_t block_floats(const AttentionPlan& plan) {
  constexpr int64_t kWidestBlock = 64;
  return (2 * attention::kKeyBlock + round_up(plan.depth, 2) + round_up(plan.value_depth, 8)) *
         kWidestBlock;
}

/// Scratch begins with the partial results of rows that are cut up, and then has each thread's own.
size_t scratch_before(const AttentionPlan& plan, size_t thread) {
  const int64_t by_blocks = block_floats(plan) + (rounds(plan) ? RoundedHead::floats(plan) : 0);
  const int64_t by_rows = partial_size(plan) + kMostHeadsAtOnce * plan.keys;
  return checked_product(kMostCutRows * kMostPieces, partial_size(plan)) +
         checked_product(thread, round_up(std::max(by_blocks, by_rows), kAlignment));
}

template <class T>
void attend_by_rows(const AttentionPlan& plan, const AttentionData<T>& data, ThreadPool& pool) {
  const int64_t group = plan.heads / plan.key_heads;
  const int64_t parts = ceil_div(group, kMostHeadsAtOnce);
  const auto row_at = [&](int64_t index) {
    const int64_t part = index / plan.queries % parts * kMostHeadsAtOnce;
    const int64_t head = index / plan.queries / parts * group + part;
    return QueryRow<T>(plan, data, head / plan.heads, head % plan.heads,
                       std::min<int64_t>(kMostHeadsAtOnce, group - part), index % plan.queries);
  };
  const int64_t rows = plan.batch * plan.key_heads * parts * plan.queries;
  const bool cut = rows <= kMostCutRows && !data.scores && plan.keys >= 2 * kLeastPiece;
  const int64_t pieces = cut ? std::min(plan.keys / kLeastPiece, kMostPieces) : 1;
  const int64_t size = partial_size(plan);
  const double cost = 50 + 0.1 * plan.keys * (plan.depth + plan.value_depth) / pieces;
  pool.for_ranges(rows * pieces, cost, [&](size_t first, size_t last, size_t thread) {
    T* own = data.scratch + scratch_before(plan, thread);
    for (int64_t task = first; task < last; ++task) {
      QueryRow<T> row = row_at(task / pieces);
      row.run(task % pieces, pieces, own + size, cut ? data.scratch + task * size : own);
      if (!cut) row.finish(own, 1);
    }
  });
  for (int64_t index = 0; cut && index < rows; ++index) {
    row_at(index).finish(data.scratch + index * pieces * size, pieces);
  }
}

template <class T>
void mind_hidden_keys(const AttentionPlan& plan, const AttentionData<T>& data, ThreadPool& pool) {
  const bool hides_none =
      plan.before == AttentionPlan::kUnbounded && plan.after == AttentionPlan::kUnbounded;
  if (!plan.window_is_a_mask || hides_none) return;
  const bool scans = plan.queries > 1 || plan.before != AttentionPlan::kUnbounded;
  const double cost = scans ? 0.03 * plan.keys * (plan.depth + plan.value_depth) : 0;
  pool.for_ranges(plan.batch * plan.key_heads, cost, [&](size_t first, size_t last, size_t) {
    for (int64_t index = first; index < last; ++index) {
      const int64_t b = index / plan.key_heads;
      const int64_t head = index % plan.key_heads;
      const KeySpan span = attention::span_of(plan, data, b);
      const auto is_finite = [&](int64_t from, int64_t to) {
        using attention::is_within;
        return from >= to || (is_within(kInfinity<T>, data.k + plan.k.at(b, head, from), to - from,
                                        plan.depth, plan.k) &&
                              is_within(kInfinity<T>, data.v + plan.v.at(b, head, from), to - from,
                                        plan.value_depth, plan.v));
      };
      // Every query sees the keys in between.
      if (!is_finite(0, plan.first_key(span, plan.queries - 1)) ||
          !is_finite(plan.last_key(span, 0), span.count)) {
        spread_hidden_keys(plan, data, span, b, head);
      }
    }
  });
}

void attend_floats(const AttentionPlan& plan, const AttentionData<float>& data, ThreadPool& pool) {
  const bool adjacent =
      plan.depth == 1 || (plan.q.element == 1 && (plan.k.element == 1 || plan.k.position == 1));
  const bool few_queries = plan.queries <= kFloatLanes / 4;
  if (data.scores || (few_queries && adjacent && plan.v.element == 1)) {
    return attend_by_rows(plan, data, pool);
  }
  const int64_t blocks = ceil_div(plan.queries, QueryBlock::kMostQueries);
  // The blocks share the vectors evenly, since a narrow one is slow.
  const int64_t vectors = ceil_div(plan.queries, QueryBlock::kLanes);
  const auto bound = [&](int64_t block) {
    return std::min(plan.queries, vectors * block / blocks * QueryBlock::kLanes);
  };
  const int64_t tasks = plan.batch * plan.heads * blocks;
  const double cost = 300 + 0.01 * plan.flops() / tasks;
  pool.for_ranges(tasks, cost, [&](size_t first, size_t last, size_t thread) {
    float* scratch = data.scratch + scratch_before(plan, thread);
    const RoundedHead rounded(plan, scratch + block_floats(plan));
    bool has_moderate_values = false;
    bool is_rounded = false;
    for (int64_t task = first; task < last; ++task) {
      const int64_t b = task / blocks / plan.heads;
      const int64_t head = task / blocks % plan.heads;
      const int64_t group = plan.heads / plan.key_heads;
      if (task == first || task % (blocks * group) == 0) {
        using attention::is_moderate;
        const float* k = data.k + plan.k.at(b, head / group, 0);
        const float* v = data.v + plan.v.at(b, head / group, 0);
        const int64_t keys = attention::span_of(plan, data, b).count;
        // A vast value would cost its neighbours their bits, also where it has no weight.
        constexpr float kMostRounded = 1000;
        is_rounded = attention::kMayRound && rounds(plan) && is_int16_faster() &&
                     attention::is_within(kMostRounded, v, keys, plan.value_depth, plan.v) &&
                     is_moderate(k, keys, plan.depth, plan.k);
        has_moderate_values = is_rounded || is_moderate(v, keys, plan.value_depth, plan.v);
        if (is_rounded) rounded.fill(k, v, keys);
      }
      QueryBlock(plan, data, b, head, {bound(task % blocks), bound(task % blocks + 1)},
                 has_moderate_values, is_rounded ? &rounded : nullptr, scratch)
          .run();
    }
  });
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

size_t AttentionPlan::scratch_size(size_t threads) const {
  return HWY_STATIC_DISPATCH(scratch_before)(*this, threads);
}

void attend(const AttentionPlan& plan, const AttentionData<float>& data, ThreadPool& pool) {
  if (plan.batch == 0 || plan.heads == 0 || plan.queries == 0) return;
  ONNXRUN_DISPATCH(attend_floats)(plan, data, pool);
  ONNXRUN_DISPATCH(mind_hidden_keys<float>)(plan, data, pool);
}

// float64 is rare, so it is compiled for the baseline instruction set alone.
void attend(const AttentionPlan& plan, const AttentionData<double>& data, ThreadPool& pool) {
  if (plan.batch == 0 || plan.heads == 0 || plan.queries == 0) return;
  HWY_STATIC_DISPATCH(attend_by_rows)(plan, data, pool);
  HWY_STATIC_DISPATCH(mind_hidden_keys)(plan, data, pool);
}

}  // namespace onnxrun
#endif
