#include "ops/kernels/attention.hpp"

#include "ops/kernels/strided_copy.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/attention.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "ops/kernels/register_tile-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {
namespace {

/// A block's scores, the queries and their results then share the L1 cache.
constexpr int64_t kKeyBlock = 64;
constexpr int kMostHeadsAtOnce = 4;

template <class T>
KeySpan span_of(const AttentionPlan& plan, const AttentionData<T>& data, int64_t b) {
  return data.spans ? data.spans(b) : KeySpan{plan.keys, 0};
}

template <class T>
HWY_INLINE VectorOf<T> capped(VectorOf<T> scores, T cap) {
  const hn::ScalableTag<T> d;
  return hn::Mul(tanh(d, hn::Div(scores, splat(cap))), splat(cap));
}

/// What to subtract from scores: their maximum, unless all are masked.
template <class T>
HWY_INLINE VectorOf<T> shift_for(VectorOf<T> top) {
  return hn::IfThenZeroElse(hn::Eq(top, splat(-kInfinity<T>)), top);
}

/// Turns sums weighted by powers into means, given the `total` of those powers.
template <class T>
HWY_INLINE void divide(const AttentionPlan& plan, Line<T> line, T* sums, VectorOf<T> total) {
  using Unattended = AttentionPlan::Unattended;
  const auto zero = splat<T>(0);
  const auto blank = plan.unattended == Unattended::zero  ? hn::Eq(total, zero)
                     : plan.unattended == Unattended::nan ? hn::Lt(zero, zero)
                                                          : hn::Not(hn::Gt(total, zero));
  const auto factor = hn::Div(splat<T>(1), total);
  line.each(
      [=](auto at) { at.store(hn::IfThenZeroElse(blank, hn::Mul(at.load(sums), factor)), sums); });
}

/// out = out * keep + a * b, or just a * b if `keep` is null. The rows of `b` and `out` are
/// kVectors wide, and `out` has room for a whole number of tiles.
template <int kVectors>
[[gnu::flatten]] HWY_NOINLINE void multiply(const float* a, int64_t rows, int64_t row_stride,
                                            int64_t depth_stride, const float* b, int64_t depth,
                                            const float* keep, float* out) {
  constexpr int kRows = kVectors <= (kHas32Registers ? 2 : 1) ? 8 : 4;
  constexpr int64_t kWidth = kVectors * kFloatLanes;
  const Floats d;
  for (; rows > 0; rows -= kRows, a += kRows * row_stride, out += kRows * kWidth) {
    RegisterTile<float, kRows, kVectors> tile;
    tile.each([&](FloatVector& sum, int, int64_t) { sum = hn::Zero(d); });
    tile.add_product(a, rows, row_stride, depth_stride, b, kWidth, depth);
    if (keep) {
      tile.each([&](FloatVector& sum, int row, int64_t column) {
        sum = hn::MulAdd(hn::Load(d, out + row * kWidth + column), hn::Load(d, keep + column), sum);
      });
    }
    tile.each([&](FloatVector& sum, int row, int64_t column) {
      hn::Store(sum, d, out + row * kWidth + column);
    });
  }
}

/// A block of queries of one head, a query to a lane, against one block of keys after another with
/// a running softmax. Keys and values are only ever broadcast, so they are read where they lie,
/// and no reduction crosses lanes.
class QueryBlock {
 public:
  static constexpr int kMostVectors = kHas32Registers ? 4 : 3;
  static constexpr int64_t kLanes = kFloatLanes;
  static constexpr int64_t kMostQueries = kMostVectors * kLanes;

  QueryBlock(const AttentionPlan& plan, const AttentionData<float>& data, int64_t b, int64_t head,
             int64_t first_query, float* scratch)
      : plan_(plan),
        data_(data),
        b_(b),
        head_(head),
        first_query_(first_query),
        count_(std::min(kMostQueries, plan.queries - first_query)),
        width_(round_up(count_, kLanes)),
        span_(span_of(plan, data, b)),
        scores_(scratch),
        mask_(scores_ + kKeyBlock * width_),
        queries_(mask_ + kKeyBlock * width_),
        results_(queries_ + plan.depth * width_) {}

  [[gnu::flatten]] HWY_NOINLINE void run() {
    static constexpr std::array kMultiply{multiply<1>, multiply<2>, multiply<3>,
                                          multiply<kMostVectors>};
    const auto product = kMultiply[width_ / kLanes - 1];
    load_transposed(data_.q + plan_.q.at(b_, head_, first_query_), plan_.q, plan_.depth, queries_);
    const FloatVector scale = splat(static_cast<float>(plan_.scale));
    update(queries_, plan_.depth,
           [&](FloatVector q, int64_t, int64_t) { return hn::Mul(q, scale); });
    std::fill_n(results_, round_up(plan_.value_depth, 8) * width_, 0.0F);
    std::fill_n(top_, width_, data_.sinks ? data_.sinks[head_] : -kInfinity<float>);
    std::fill_n(total_, width_, data_.sinks ? 1.0F : 0.0F);

    const int64_t key_head = head_ / (plan_.heads / plan_.key_heads);
    const int64_t last = plan_.last_key(span_, first_query_ + count_ - 1);
    for (int64_t key = plan_.first_key(span_, first_query_); key < last; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, last - key);
      if (data_.mask && !load_mask(key, keys)) continue;
      product(data_.k + plan_.k.at(b_, key_head, key), keys, plan_.k.position, plan_.k.element,
              queries_, plan_.depth, nullptr, scores_);
      adjust_scores(key, keys);
      exponentiate(keys);
      product(data_.v + plan_.v.at(b_, key_head, key), plan_.value_depth, plan_.v.element,
              plan_.v.position, scores_, keys, decay_, results_);
    }

    for (int64_t column = 0; column < width_; column += kLanes) {
      divide(plan_, columns(plan_.value_depth), results_ + column, hn::Load(d, total_ + column));
    }
    const std::array<CopyAxis, 2> axes{
        {{count_, 1, plan_.y.position}, {plan_.value_depth, width_, plan_.y.element}}};
    StridedCopy(DType::float32, axes)(results_, data_.y + plan_.y.at(b_, head_, first_query_));
  }

 private:
  static constexpr Floats d{};

  Line<float> columns(int64_t rows) const { return Line<float>::columns(rows, width_, kLanes); }

  /// Replaces each vector of a [rows, width] array by change(vector, row, column).
  template <class Change>
  void update(float* array, int64_t rows, const Change& change) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < width_; column += kLanes, array += kLanes) {
        hn::Store(change(hn::Load(d, array), row, column), d, array);
      }
    }
  }

  /// Spare lanes repeat the last query, so that they never decide anything.
  HWY_NOINLINE void load_transposed(const float* source, const HeadStrides& strides,
                                    int64_t elements, float* target) const {
    for (int64_t i = 0; count_ < width_ && i < elements; ++i) {
      hn::Store(splat(source[(count_ - 1) * strides.position + i * strides.element]), d,
                target + (i + 1) * width_ - kLanes);
    }
    const std::array<CopyAxis, 2> axes{
        {{count_, strides.position, 1}, {elements, strides.element, width_}}};
    StridedCopy(DType::float32, axes)(source, target);
  }

  const float* mask_at(int64_t key) const {
    return data_.mask + plan_.mask.at(b_, head_, first_query_) + key * plan_.mask.element;
  }

  /// Returns false if the mask gives these keys no weight beside those already seen. Models that
  /// spell out their causal mask use the lowest float.
  bool load_mask(int64_t key, int64_t keys) const {
    constexpr float kBlocked = -1e30F;
    constexpr float kSeen = -1e20F;
    const float* mask = mask_at(key);
    const int64_t rows = plan_.mask.position == 0 ? 1 : count_;
    bool blocked = plan_.mask.element == 1 && mask[0] < kBlocked &&
                   std::all_of(top_, top_ + count_, [](float top) { return top > kSeen; });
    for (int64_t row = rows - 1; blocked && row >= 0; --row) {
      const float* entries = mask + row * plan_.mask.position;
      Line<float>::row(keys).each([&](auto at) {
        blocked &=
            hn::AllTrue(d, hn::Lt(at.pad(at.load(entries), -kInfinity<float>), splat(kBlocked)));
      });
    }
    if (!blocked && rows > 1) load_transposed(mask, plan_.mask, keys, mask_);
    return !blocked;
  }

  void adjust_scores(int64_t key, int64_t keys) const {
    if (plan_.softcap > 0) {
      update(scores_, keys, [&](FloatVector scores, int64_t, int64_t) {
        return capped(scores, static_cast<float>(plan_.softcap));
      });
    }
    if (data_.mask) {
      const float* shared = plan_.mask.position == 0 || count_ == 1 ? mask_at(key) : nullptr;
      update(scores_, keys, [&](FloatVector scores, int64_t row, int64_t column) {
        return hn::Add(scores, shared ? splat(shared[row * plan_.mask.element])
                                      : hn::Load(d, mask_ + row * width_ + column));
      });
    }
    if (key < plan_.first_key(span_, first_query_ + count_ - 1) ||
        key + keys > plan_.last_key(span_, first_query_)) {
      // The lane of the query whose own position is that of the first key.
      const int64_t diagonal = key - span_.first_query - first_query_;
      const auto lanes_below = [](int64_t lane) {
        return hn::FirstN(d, std::clamp<int64_t>(lane, 0, kLanes));
      };
      update(scores_, keys, [&](FloatVector scores, int64_t row, int64_t column) {
        const int64_t own = diagonal + row - column;
        const auto seen =
            hn::AndNot(lanes_below(own - plan_.after), lanes_below(own + plan_.before + 1));
        return hn::IfThenElse(seen, scores, splat(-kInfinity<float>));
      });
    }
  }

  void exponentiate(int64_t keys) {
    const Line<float> line = columns(keys);
    for (int64_t column = 0; column < width_; column += kLanes) {
      float* scores = scores_ + column;
      const FloatVector old_top = hn::Load(d, top_ + column);
      const FloatVector top = hn::Max(old_top, line.max([=](auto at) { return at.load(scores); }));
      const FloatVector shift = shift_for<float>(top);
      const FloatVector total = line.sum<2>([=](auto at) {
        const FloatVector power = exp(d, hn::Sub(at.load(scores), shift));
        at.store(power, scores);
        return power;
      });
      const FloatVector decay = exp(d, hn::Sub(old_top, shift));
      hn::Store(top, d, top_ + column);
      hn::Store(decay, d, decay_ + column);
      hn::Store(hn::MulAdd(hn::Load(d, total_ + column), decay, total), d, total_ + column);
    }
  }

  const AttentionPlan& plan_;
  const AttentionData<float>& data_;
  const int64_t b_;
  const int64_t head_;
  const int64_t first_query_;
  const int64_t count_;
  /// The count in whole vectors. Each of the arrays below has rows of this width.
  const int64_t width_;
  const KeySpan span_;
  float* const scores_;
  float* const mask_;
  float* const queries_;
  float* const results_;
  HWY_ALIGN float top_[kMostQueries];
  HWY_ALIGN float total_[kMostQueries];
  /// What the latest block's new maximum multiplies the earlier sums by.
  HWY_ALIGN float decay_[kMostQueries];
};

/// One query in each of a few heads that share their keys, which are read once and in order.
/// Decoding a token is then bound by memory bandwidth.
template <class T>
class QueryRow {
 public:
  QueryRow(const AttentionPlan& plan, const AttentionData<T>& data, int64_t b, int64_t first_head,
           int64_t heads, int64_t query, T* scratch)
      : plan_(plan),
        data_(data),
        b_(b),
        first_head_(first_head),
        key_head_(first_head / (plan.heads / plan.key_heads)),
        heads_(heads),
        query_(query),
        span_(span_of(plan, data, b)),
        first_(plan.first_key(span_, query)),
        last_(std::max(first_, plan.last_key(span_, query))),
        scores_(scratch),
        results_(scratch + kMostHeadsAtOnce * plan.keys) {}

  void run() const {
    heads_ == 1 ? score<1>() : score<kMostHeadsAtOnce>();
    for (int64_t row = 0; row < heads_; ++row) soften(row);
    std::fill_n(results_, kMostHeadsAtOnce * plan_.value_depth, T{0});
    heads_ == 1 ? weigh<1>() : weigh<kMostHeadsAtOnce>();
    for (int64_t row = 0; row < heads_; ++row) {
      T* y = data_.y + plan_.y.at(b_, first_head_ + row, query_);
      const T* result = results_ + row * plan_.value_depth;
      for (int64_t i = 0; i < plan_.value_depth; ++i) y[i * plan_.y.element] = result[i];
    }
  }

 private:
  using Stage = AttentionPlan::Stage;
  static constexpr hn::ScalableTag<T> d{};
  static constexpr int64_t kLanes = kLanesOf<T>;

  /// Fetches what is read well after `step`, where the values follow the keys as steps. The
  /// arithmetic between loads would otherwise leave too few of them in flight.
  HWY_INLINE void prefetch(int64_t step) const {
    constexpr int64_t kAhead = 24;
    const bool is_key = step + kAhead < last_;
    const int64_t key = is_key ? step + kAhead : step + kAhead - last_ + first_;
    if (key >= last_) return;
    const T* row = is_key ? data_.k + plan_.k.at(b_, key_head_, key)
                          : data_.v + plan_.v.at(b_, key_head_, key);
    const int64_t depth = is_key ? plan_.depth : plan_.value_depth;
    for (int64_t i = 0; i < depth; i += kAlignment / sizeof(T)) __builtin_prefetch(row + i);
  }

  template <int kRows>
  [[gnu::flatten]] HWY_NOINLINE void score() const {
    const T* q = data_.q + plan_.q.at(b_, first_head_, query_);
    const Line<T> line = Line<T>::row(plan_.depth);
    const auto scale = static_cast<T>(plan_.scale);
    const int64_t last = data_.scores ? plan_.keys : last_;
    for (int64_t key = data_.scores ? 0 : first_; key < last; ++key) {
      const T* k = data_.k + plan_.k.at(b_, key_head_, key);
      prefetch(key);
      RegisterTile<T, kRows, 1> tile;
      tile.each([&](auto& sum, int, int64_t) { sum = hn::Zero(d); });
      line.each([&](auto at) {
        tile.each([&](auto& sum, int row, int64_t) {
          const T* query = q + std::min<int64_t>(row, heads_ - 1) * plan_.q.head;
          sum = hn::MulAdd(at.load(query), at.load(k), sum);
        });
      });
      tile.each([&](auto& sum, int row, int64_t) {
        scores_[row * plan_.keys + key] = hn::GetLane(hn::SumOfLanes(d, sum)) * scale;
      });
    }
  }

  /// Turns a row of scores into probabilities.
  [[gnu::flatten]] HWY_NOINLINE void soften(int64_t row) const {
    const int64_t head = first_head_ + row;
    T* all = scores_ + row * plan_.keys;
    const auto report = [&](Stage stage, const T* outside = nullptr) {
      if (!data_.scores || plan_.stage != stage) return;
      T* out = data_.scores + ((b_ * plan_.heads + head) * plan_.queries + query_) * plan_.keys;
      for (int64_t key = 0; key < plan_.keys; ++key) {
        out[key] = outside && (key < first_ || key >= last_) ? *outside : all[key];
      }
    };
    report(Stage::product);
    if (plan_.softcap > 0) {
      T* from = data_.scores ? all : all + first_;
      Line<T>::row(data_.scores ? plan_.keys : last_ - first_).each([&](auto at) {
        at.store(capped(at.load(from), static_cast<T>(plan_.softcap)), from);
      });
    }
    report(Stage::capped);

    T* scores = all + first_;
    const Line<T> line = Line<T>::row(last_ - first_);
    if (data_.mask) {
      const T* mask = data_.mask + plan_.mask.at(b_, head, query_) + first_ * plan_.mask.element;
      line.each([&](auto at) {
        const auto bias = plan_.mask.element == 0 ? splat(*mask) : at.load(mask);
        at.store(hn::Add(at.load(scores), bias), scores);
      });
    }
    const T hidden = -kInfinity<T>;
    report(Stage::masked, &hidden);

    const auto sink = splat(data_.sinks ? data_.sinks[head] : hidden);
    const auto shift =
        shift_for<T>(hn::Max(sink, line.max([=](auto at) { return at.load(scores); })));
    const auto total = line.template sum<1>([=](auto at) {
      const auto power = exp(d, at.pad(hn::Sub(at.load(scores), shift), 0));
      at.store(power, scores);
      return power;
    });
    divide(plan_, line, scores, hn::Add(total, exp(d, hn::Sub(sink, shift))));
    const T nothing = 0;
    report(Stage::probabilities, &nothing);
  }

  template <int kRows, int kVectors>
  HWY_INLINE int64_t weigh_columns(int64_t key, int64_t keys, int64_t first) const {
    const int64_t depth = plan_.value_depth;
    for (; first + kVectors * kLanes <= depth; first += kVectors * kLanes) {
      T* results = results_ + first;
      RegisterTile<T, kRows, kVectors> tile;
      tile.each([&](auto& sum, int row, int64_t column) {
        sum = hn::LoadU(d, results + row * depth + column);
      });
      tile.add_product(scores_ + key, heads_, plan_.keys, 1,
                       data_.v + plan_.v.at(b_, key_head_, key) + first, plan_.v.position, keys);
      tile.each([&](auto& sum, int row, int64_t column) {
        hn::StoreU(sum, d, results + row * depth + column);
      });
    }
    return first;
  }

  template <int kRows>
  [[gnu::flatten]] HWY_NOINLINE void weigh() const {
    constexpr int64_t kKeysAtOnce = 8;
    for (int64_t key = first_; key < last_; key += kKeysAtOnce) {
      const int64_t keys = std::min(kKeysAtOnce, last_ - key);
      for (int64_t i = key; i < key + keys; ++i) prefetch(last_ + i - first_);
      int64_t done = weigh_columns < kRows, kHas32Registers ? 4 : 2 > (key, keys, 0);
      done = weigh_columns<kRows, 1>(key, keys, done);
      const Place<T, false> rest{0, done, plan_.value_depth - done};
      for (int64_t row = 0; rest.count > 0 && row < heads_; ++row) {
        auto sum = rest.load(results_ + row * plan_.value_depth);
        for (int64_t i = key; i < key + keys; ++i) {
          sum = hn::MulAdd(splat(scores_[row * plan_.keys + i]),
                           rest.load(data_.v + plan_.v.at(b_, key_head_, i)), sum);
        }
        rest.store(sum, results_ + row * plan_.value_depth);
      }
    }
  }

  const AttentionPlan& plan_;
  const AttentionData<T>& data_;
  const int64_t b_;
  const int64_t first_head_;
  const int64_t key_head_;
  const int64_t heads_;
  const int64_t query_;
  const KeySpan span_;
  const int64_t first_;
  const int64_t last_;
  T* const scores_;
  T* const results_;
};

template <class T>
void attend_by_rows(const AttentionPlan& plan, const AttentionData<T>& data, ThreadPool& pool) {
  const int64_t group = plan.heads / plan.key_heads;
  const int64_t parts = ceil_div(group, kMostHeadsAtOnce);
  const int64_t tasks = plan.batch * plan.key_heads * parts * plan.queries;
  const double cost = 50 + 0.1 * plan.keys * (plan.depth + plan.value_depth);
  pool.for_ranges(tasks, cost, [&](size_t first, size_t last, size_t thread) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t part = task / plan.queries % parts * kMostHeadsAtOnce;
      const int64_t head = task / plan.queries / parts * group + part;
      QueryRow<T>(plan, data, head / plan.heads, head % plan.heads,
                  std::min<int64_t>(kMostHeadsAtOnce, group - part), task % plan.queries,
                  data.scratch + thread * plan.scratch_size())
          .run();
    }
  });
}

void attend_floats(const AttentionPlan& plan, const AttentionData<float>& data, ThreadPool& pool) {
  const bool adjacent = plan.depth == 1 || (plan.q.element == 1 && plan.k.element == 1);
  const bool few_queries = plan.queries <= kFloatLanes / 4;
  if (data.scores || (few_queries && adjacent && plan.v.element == 1)) {
    return attend_by_rows(plan, data, pool);
  }
  const int64_t blocks = ceil_div(plan.queries, QueryBlock::kMostQueries);
  const int64_t tasks = plan.batch * plan.heads * blocks;
  const double cost = 300 + 0.01 * plan.flops() / tasks;
  pool.for_ranges(tasks, cost, [&](size_t first, size_t last, size_t thread) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t head = task / blocks;
      QueryBlock(plan, data, head / plan.heads, head % plan.heads,
                 task % blocks * QueryBlock::kMostQueries,
                 data.scratch + thread * plan.scratch_size())
          .run();
    }
  });
}

}  // namespace
}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

size_t AttentionPlan::scratch_size() const {
  constexpr int64_t kWidestBlock = 64;
  const int64_t by_blocks =
      (2 * HWY_STATIC_DISPATCH(kKeyBlock) + depth + round_up(value_depth, 8)) * kWidestBlock;
  const int64_t by_rows = HWY_STATIC_DISPATCH(kMostHeadsAtOnce) * (keys + value_depth);
  return round_up<size_t>(std::max(by_blocks, by_rows), kAlignment);
}

void attend(const AttentionPlan& plan, const AttentionData<float>& data, ThreadPool& pool) {
  if (plan.batch == 0 || plan.heads == 0 || plan.queries == 0) return;
  ONNXRUN_DISPATCH(attend_floats)(plan, data, pool);
}

// float64 is rare, so it is compiled for the baseline instruction set alone.
void attend(const AttentionPlan& plan, const AttentionData<double>& data, ThreadPool& pool) {
  if (plan.batch == 0 || plan.heads == 0 || plan.queries == 0) return;
  HWY_STATIC_DISPATCH(attend_by_rows)(plan, data, pool);
}

}  // namespace onnxrun
#endif
