#include "ops/kernels/attention/attention.hpp"

#include "ops/kernels/attention/hidden_keys.hpp"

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

/// Up to this many rows have their keys cut up. That depends on shapes alone, as results must.
constexpr int64_t kMostCutRows = 16;
constexpr int64_t kMostPieces = 8;
constexpr int64_t kLeastPiece = 256;

/// Scratch begins with the partial results of rows that are cut up, and then has each thread's own.
size_t scratch_before(const AttentionPlan& plan, size_t thread) {
  constexpr int64_t kWidestBlock = 64;
  const int64_t by_blocks =
      (2 * attention::kKeyBlock + plan.depth + round_up(plan.value_depth, 8)) * kWidestBlock;
  const int64_t by_rows = partial_size(plan) + kMostHeadsAtOnce * plan.keys;
  return kMostCutRows * kMostPieces * partial_size(plan) +
         thread * round_up<size_t>(std::max(by_blocks, by_rows), kAlignment);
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
    bool has_moderate_values = false;
    for (int64_t task = first; task < last; ++task) {
      const int64_t b = task / blocks / plan.heads;
      const int64_t head = task / blocks % plan.heads;
      const int64_t group = plan.heads / plan.key_heads;
      if (task == first || task % (blocks * group) == 0) {
        has_moderate_values = attention::is_moderate(data.v + plan.v.at(b, head / group, 0),
                                                     attention::span_of(plan, data, b).count,
                                                     plan.value_depth, plan.v);
      }
      QueryBlock(plan, data, b, head, {bound(task % blocks), bound(task % blocks + 1)},
                 has_moderate_values, data.scratch + scratch_before(plan, thread))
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
