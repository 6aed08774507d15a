// Attention for few queries. Included once for each instruction set.
#if defined(ONNXRUN_ATTENTION_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_ATTENTION_ROW_INL
#undef ONNXRUN_ATTENTION_ROW_INL
#else
#define ONNXRUN_ATTENTION_ROW_INL
#endif

#include "ops/kernels/attention/scores-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE::attention {

constexpr int kMostHeadsAtOnce = 4;

/// For each head a row of weighted sums, then for each its largest score, then its total weight.
constexpr int64_t partial_size(const AttentionPlan& plan) {
  return round_up(kMostHeadsAtOnce * (plan.value_depth + 2), 16);
}

/// One query in each of a few heads that share their keys, which are read once and in order.
/// Decoding a token is then bound by memory bandwidth. The keys may be cut into pieces, for threads
/// to share; each piece leaves a partial result, and finish() merges them.
template <class T>
class QueryRow {
 public:
  QueryRow(const AttentionPlan& plan, const AttentionData<T>& data, int64_t b, int64_t first_head,
           int64_t heads, int64_t query)
      : plan_(plan),
        data_(data),
        b_(b),
        first_head_(first_head),
        key_head_(first_head / (plan.heads / plan.key_heads)),
        heads_(heads),
        query_(query),
        span_(span_of(plan, data, b)),
        first_(plan.first_key(span_, query)),
        last_(std::max(first_, plan.last_key(span_, query))) {}

  /// `scratch` has room for kMostHeadsAtOnce rows of scores.
  void run(int64_t piece, int64_t pieces, T* scratch, T* partial) {
    const int64_t count = last_ - first_;
    last_ = first_ + count * (piece + 1) / pieces;
    first_ += count * piece / pieces;
    scores_ = scratch;
    results_ = partial;
    for (int64_t step = first_ - kAhead; step < first_; ++step) prefetch(step);
    if (plan_.k.element == 1 || plan_.depth == 1) {
      heads_ == 1 ? score<1>() : score<kMostHeadsAtOnce>();
    } else {
      score_transposed();
    }
    for (int64_t row = 0; row < heads_; ++row) exponentiate(row);
    std::fill_n(results_, kMostHeadsAtOnce * plan_.value_depth, T{0});
    weigh();
  }

  [[gnu::flatten]] HWY_NOINLINE void finish(T* partials, int64_t pieces) const {
    const int64_t size = partial_size(plan_);
    const Line<T> line = Line<T>::row(plan_.value_depth);
    for (int64_t row = 0; row < heads_; ++row) {
      const T* tops = partials + kMostHeadsAtOnce * plan_.value_depth + row;
      const auto sink = splat(data_.sinks ? data_.sinks[first_head_ + row] : -kInfinity<T>);
      auto top = sink;
      for (int64_t piece = 0; piece < pieces; ++piece)
        top = hn::Max(top, splat(tops[piece * size]));
      const auto shift = shift_for<T>(top);
      auto total = exp_of_negative(d, hn::Sub(sink, shift));
      T* sums = partials + row * plan_.value_depth;
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const auto weight = exp_of_negative(d, hn::Sub(splat(tops[piece * size]), shift));
        total = hn::MulAdd(weight, splat(tops[piece * size + kMostHeadsAtOnce]), total);
        line.each([&](auto at) {
          const auto before = piece == 0 ? hn::Zero(d) : at.load(sums);
          at.store(hn::MulAdd(weight, at.load(sums + piece * size), before), sums);
        });
      }
      divide(plan_, line, sums, total);
      T* y = data_.y + plan_.y.at(b_, first_head_ + row, query_);
      for (int64_t i = 0; i < plan_.value_depth; ++i) y[i * plan_.y.element] = sums[i];
      if (data_.scores && plan_.stage == Stage::probabilities) {
        const auto weight = exp_of_negative(d, hn::Sub(splat(tops[0]), shift));
        divide(plan_, Line<T>::row(plan_.keys), reported(row),
               hn::Div(total, hn::Max(weight, splat(std::numeric_limits<T>::min()))));
      }
    }
  }

 private:
  using Stage = AttentionPlan::Stage;
  static constexpr hn::ScalableTag<T> d{};
  static constexpr int64_t kLanes = kLanesOf<T>;
  /// So many rows of keys or values stream from memory side by side.
  static constexpr int64_t kRowsAtOnce = 8;
  /// The rows that are fetched ahead: 6 KB at the usual depth, which covers the latency of memory.
  static constexpr int64_t kAhead = 24;

  T* reported(int64_t row) const {
    return data_.scores +
           ((b_ * plan_.heads + first_head_ + row) * plan_.queries + query_) * plan_.keys;
  }

  /// Fetches what is read well after `step`, where the values follow the keys as steps. The
  /// arithmetic between loads would otherwise leave too few of them in flight.
  HWY_INLINE void prefetch(int64_t step) const {
    const bool is_key = step + kAhead < last_;
    const int64_t key = is_key ? step + kAhead : step + kAhead - last_ + first_;
    if (key >= last_) return;
    const T* row = is_key ? data_.k + plan_.k.at(b_, key_head_, key)
                          : data_.v + plan_.v.at(b_, key_head_, key);
    const int64_t depth = is_key ? plan_.depth : plan_.value_depth;
    for (int64_t i = 0; i < depth; i += kAlignment / sizeof(T)) __builtin_prefetch(row + i);
  }

  /// Folds kCount vectors into one by adding neighbouring lanes. For kLanes of them, lane i is then
  /// the sum of vector i, at three operations a vector where SumOfLanes takes up to eight.
  template <int64_t kCount>
  static HWY_INLINE VectorOf<T> sum_each(const T* vectors) {
    if constexpr (kCount == 1) {
      return hn::Load(d, vectors);
    } else {
      const auto low = sum_each<kCount / 2>(vectors);
      const auto high = sum_each<kCount / 2>(vectors + kCount / 2 * kLanes);
      return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
    }
  }

  template <int kRows>
  [[gnu::flatten]] HWY_NOINLINE void score() const {
    const T* q = data_.q + plan_.q.at(b_, first_head_, query_);
    const Line<T> line = Line<T>::row(plan_.depth);
    const auto scale = static_cast<T>(plan_.scale);
    const int64_t last = data_.scores ? plan_.keys : last_;
    // For each head and each of kLanes keys, a vector whose lanes add up to the score.
    HWY_ALIGN T parts[kRows * kLanes * kLanes];
    for (int64_t first = data_.scores ? 0 : first_; first < last; first += kLanes) {
      const int64_t count = std::min(kLanes, last - first);
      const T* k = data_.k + plan_.k.at(b_, key_head_, first);
      // Translating the addresses of a cache's pages takes longer than prefetch() allows for.
      __builtin_prefetch(data_.k + plan_.k.at(b_, key_head_, first + 4 * kAhead), 0, 2);
      __builtin_prefetch(data_.v + plan_.v.at(b_, key_head_, first), 0, 2);
      for (int64_t i = 0; i < kLanes; ++i, k += i < count ? plan_.k.position : 0) {
        prefetch(first + i);
        RegisterTile<T, kRows, 1> tile;
        tile.each([&](auto& sum, int, int64_t) { sum = hn::Zero(d); });
        line.each([&](auto at) {
          tile.each([&](auto& sum, int row, int64_t) {
            const T* query = q + std::min<int64_t>(row, heads_ - 1) * plan_.q.head;
            sum = hn::MulAdd(at.load(query), at.load(k), sum);
          });
        });
        tile.each([&](auto& sum, int row, int64_t) {
          hn::Store(sum, d, parts + (row * kLanes + i) * kLanes);
        });
      }
      for (int64_t row = 0; row < heads_; ++row) {
        const auto sums = sum_each<kLanes>(parts + row * kLanes * kLanes);
        Place<T, false>{0, first, count}.store(hn::Mul(sums, splat(scale)),
                                               scores_ + row * plan_.keys);
      }
    }
  }

  /// For keys that are stored an element at a time, so that the lanes run along the keys.
  void score_transposed() const {
    const T* q = data_.q + plan_.q.at(b_, first_head_, query_);
    const T* k = data_.k + plan_.k.at(b_, key_head_, first_);
    T* scores = scores_ + first_;
    const Line<T> line = Line<T>::row(last_ - first_);
    for (int64_t row = 0; row < kMostHeadsAtOnce; ++row)
      std::fill_n(scores + row * plan_.keys, last_ - first_, T{0});
    for (int64_t i = 0; i < plan_.depth; i += kRowsAtOnce) {
      add({q + i, plan_.q.head, k + i * plan_.k.element, plan_.k.element,
           std::min(kRowsAtOnce, plan_.depth - i), scores, plan_.keys, last_ - first_});
    }
    for (int64_t row = 0; row < heads_; ++row, scores += plan_.keys) {
      line.each(
          [&](auto at) { at.store(hn::Mul(at.load(scores), splat<T>(plan_.scale)), scores); });
    }
  }

  /// Turns a row of scores into powers, and notes their top and their total.
  [[gnu::flatten]] HWY_NOINLINE void exponentiate(int64_t row) const {
    const int64_t head = first_head_ + row;
    T* all = scores_ + row * plan_.keys;
    const auto report = [&](Stage stage, const T* outside = nullptr) {
      if (!data_.scores || plan_.stage != stage) return;
      T* out = reported(row);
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
    const auto apply = [&](const T* all_masks, const HeadStrides& strides, bool selects) {
      const T* mask = all_masks + strides.at(b_, head, query_) + first_ * strides.element;
      line.each([&](auto at) {
        const auto entries = strides.element == 0 ? splat(*mask) : at.load(mask);
        at.store(masked(at.load(scores), entries, selects), scores);
      });
    };
    if (data_.first_mask) apply(data_.first_mask, plan_.first_mask, plan_.first_mask_selects);
    if (data_.mask) apply(data_.mask, plan_.mask, false);
    const T hidden = -kInfinity<T>;
    report(Stage::masked, &hidden);

    const auto top = line.max([=](auto at) { return at.load(scores); });
    const auto shift = shift_for<T>(top);
    const auto total = line.template sum<1>([=](auto at) {
      const auto power = exp_of_negative(d, at.pad(hn::Sub(at.load(scores), shift), 0));
      at.store(power, scores);
      return power;
    });
    T* notes = results_ + kMostHeadsAtOnce * plan_.value_depth + row;
    notes[0] = hn::GetLane(top);
    notes[kMostHeadsAtOnce] = hn::GetLane(total);
    const T nothing = 0;
    report(Stage::probabilities, &nothing);
  }

  /// c += a * b, with a row of `a` and of `c` for each head.
  struct Update {
    const T* a;
    int64_t a_stride;
    const T* b;
    int64_t b_stride;
    int64_t depth;
    T* c;
    int64_t c_stride;
    int64_t columns;
  };

  template <int kRows, int kVectors>
  HWY_INLINE int64_t add_columns(const Update& u, int64_t first) const {
    for (; first + kVectors * kLanes <= u.columns; first += kVectors * kLanes) {
      T* c = u.c + first;
      RegisterTile<T, kRows, kVectors> tile;
      tile.each([&](auto& sum, int row, int64_t column) {
        sum = hn::LoadU(d, c + row * u.c_stride + column);
      });
      tile.add_product(u.a, heads_, u.a_stride, 1, u.b + first, u.b_stride, u.depth);
      tile.each([&](auto& sum, int row, int64_t column) {
        hn::StoreU(sum, d, c + row * u.c_stride + column);
      });
    }
    return first;
  }

  template <int kRows>
  [[gnu::flatten]] HWY_NOINLINE void add_rows(const Update& given) const {
    const Update u = given;
    const int64_t done = add_columns<kRows, 1>(u, add_columns<kRows, kPanelVectors>(u, 0));
    const Place<T, false> rest{0, done, u.columns - done};
    for (int64_t row = 0; rest.count > 0 && row < heads_; ++row) {
      auto sum = rest.load(u.c + row * u.c_stride);
      for (int64_t i = 0; i < u.depth; ++i)
        sum = hn::MulAdd(splat(u.a[row * u.a_stride + i]), rest.load(u.b + i * u.b_stride), sum);
      rest.store(sum, u.c + row * u.c_stride);
    }
  }

  void add(const Update& update) const {
    heads_ == 1 ? add_rows<1>(update) : add_rows<kMostHeadsAtOnce>(update);
  }

  void weigh() const {
    for (int64_t key = first_; key < last_; key += kRowsAtOnce) {
      const int64_t keys = std::min(kRowsAtOnce, last_ - key);
      for (int64_t i = key; i < key + keys; ++i) prefetch(last_ + i - first_);
      add({scores_ + key, plan_.keys, data_.v + plan_.v.at(b_, key_head_, key), plan_.v.position,
           keys, results_, plan_.value_depth, plan_.value_depth});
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
  int64_t first_;
  int64_t last_;
  T* scores_ = nullptr;
  T* results_ = nullptr;
};

}  // namespace onnxrun::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
