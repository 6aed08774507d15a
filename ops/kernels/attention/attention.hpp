#pragma once

// softmax(q * k^T * scale + mask) * v, for float and double, without the whole matrix of scores.

#include <algorithm>
#include <cstdint>

#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// Where the elements of a [batch, heads, positions, elements] array lie. A stride may be 0.
struct HeadStrides {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t position = 0;
  int64_t element = 0;

  int64_t at(int64_t b, int64_t h, int64_t p) const { return b * batch + h * head + p * position; }
};

/// The keys of one batch entry.
struct KeySpan {
  /// How many of them are real; the rest are never read.
  int64_t count;
  /// The position of the first query among them.
  int64_t first_query;
};

struct AttentionPlan {
  /// What a query yields when all its keys are masked.
  enum class Unattended : uint8_t { nan, zero };
  enum class Stage : uint8_t { product, capped, masked, probabilities };
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  int64_t batch = 0;
  int64_t heads = 0;
  /// Neighbouring query heads share each head of keys and values.
  int64_t key_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  HeadStrides q, k, v, y;
  /// Its positions are the queries, and its elements the keys.
  HeadStrides mask;
  /// Likewise for a mask that is applied before that one.
  HeadStrides first_mask;
  /// Whether the first mask's entries, but for zeros, take the scores' place. Otherwise it is
  /// added.
  bool first_mask_selects = false;

  double scale = 1;
  /// If positive, scores become softcap * tanh(score / softcap) before the mask is added.
  double softcap = 0;
  /// How many keys before and after its own position a query sees. Causal attention has 0 after.
  int64_t before = kUnbounded;
  int64_t after = kUnbounded;
  /// Whether the window stands for an added mask, which hides no infinity or NaN.
  bool window_is_a_mask = false;
  /// Whether the products may be in int16.
  bool may_round = false;
  Unattended unattended = Unattended::zero;
  /// What AttentionData::scores receives.
  Stage stage = Stage::product;

  /// The first key that a query sees, and the one after its last.
  int64_t first_key(KeySpan span, int64_t query) const {
    return std::clamp<int64_t>(span.first_query + query - before, 0, span.count);
  }
  int64_t last_key(KeySpan span, int64_t query) const {
    return std::clamp<int64_t>(span.first_query + query + after + 1, 0, span.count);
  }
  double flops() const { return 2.0 * batch * heads * queries * keys * (depth + value_depth); }
  /// In elements.
  size_t scratch_size(size_t threads) const;
};

/// float64 and `scores` need adjacent elements in q, k and v.
template <class T>
struct AttentionData {
  const T* q;
  const T* k;
  const T* v;
  T* y;
  /// Aligned.
  T* scratch;
  // These are optional.
  const T* mask = nullptr;
  /// For each head, the score of one more key, whose value is zero.
  const T* sinks = nullptr;
  /// Dense [batch, heads, queries, keys].
  T* scores = nullptr;
  /// By batch entry. By default all keys are real and the first query is at position 0.
  FunctionRef<KeySpan(int64_t)> spans = {};
  const T* first_mask = nullptr;
};

void attend(const AttentionPlan& plan, const AttentionData<float>& data, ThreadPool& pool);
void attend(const AttentionPlan& plan, const AttentionData<double>& data, ThreadPool& pool);

}  // namespace onnxrun
