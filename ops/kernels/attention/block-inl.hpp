// Attention for many queries. Included once for each instruction set.
#if defined(ONNXRUN_ATTENTION_BLOCK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_ATTENTION_BLOCK_INL
#undef ONNXRUN_ATTENTION_BLOCK_INL
#else
#define ONNXRUN_ATTENTION_BLOCK_INL
#endif

#include "ops/kernels/attention/rounded-inl.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/window.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE::attention {

/// Makes weights below 2^-100 zero. Their products would be subnormal, which takes some CPUs a
/// hundred times as long, and with moderate values they add nothing beside the top weight of one.
constexpr Underflow kAbrupt{-70, -26, 0x1p26F};

/// Products of such numbers, summed over any depth, stay far below what a mask takes off.
inline bool is_moderate(const float* first, int64_t rows, int64_t columns,
                        const HeadStrides& strides) {
  return is_within(1e10F, first, rows, columns, strides);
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
             Interval queries, bool has_moderate_values, const RoundedHead* rounded, float* scratch)
      : plan_(plan),
        data_(data),
        b_(b),
        head_(head),
        first_query_(queries.first),
        count_(queries.size()),
        width_(round_up(count_, kLanes)),
        span_(span_of(plan, data, b)),
        has_moderate_values_(has_moderate_values),
        rounded_(rounded),
        scores_(scratch),
        mask_(scores_ + kKeyBlock * width_),
        queries_(mask_ + kKeyBlock * width_),
        results_(queries_ + round_up(plan.depth, 2) * width_) {}

  [[gnu::flatten]] HWY_NOINLINE void run() {
    static constexpr std::array kMultiply{multiply<1>, multiply<2>, multiply<3>,
                                          multiply<kMostVectors>};
    const auto product = kMultiply[width_ / kLanes - 1];
    load_transposed(data_.q + plan_.q.at(b_, head_, first_query_), plan_.q, plan_.depth, queries_);
    const FloatVector scale = splat(static_cast<float>(plan_.scale));
    update(queries_, plan_.depth,
           [&](FloatVector q, int64_t, int64_t) { return hn::Mul(q, scale); });
    has_moderate_queries_ =
        (rounded_ || data_.mask || data_.first_mask) &&
        is_moderate(queries_, plan_.depth, width_, {.position = width_, .element = 1});
    const bool rounds = kMayRound && rounded_ && has_moderate_queries_;
    if (rounds) {
      std::fill(queries_ + plan_.depth * width_, results_, 0.0F);
      round_columns(queries_, round_up(plan_.depth, 2), width_, query_scales_);
    }
    std::fill_n(top_, width_, data_.sinks ? data_.sinks[head_] : -kInfinity<float>);
    std::fill_n(total_, width_, data_.sinks ? 1.0F : 0.0F);

    const int64_t key_head = head_ / (plan_.heads / plan_.key_heads);
    const int64_t last = plan_.last_key(span_, first_query_ + count_ - 1);
    const int64_t first = plan_.first_key(span_, first_query_);
    const int64_t blocks = ceil_div(std::max<int64_t>(last - first, 0), kKeyBlock);
    // Keys are skipped only beside some that were seen, and those are most surely a query's own.
    const int64_t own = std::max(first_query_ + plan_.keys - plan_.queries, first);
    const int64_t start = data_.mask || data_.first_mask ? (own - first) / kKeyBlock : 0;
    const float* decay = nullptr;
    for (int64_t block = start; block < start + blocks; ++block) {
      const int64_t key = first + block % blocks * kKeyBlock;
      const int64_t keys = std::min(kKeyBlock, last - key);
      if (is_hidden(key_head, key, keys)) continue;
      if (rounds) {
        multiply_in_int16(rounded_->keys(key), keys, {queries_, width_, query_scales_}, plan_.depth,
                          nullptr, scores_);
      } else {
        product(data_.k + plan_.k.at(b_, key_head, key), keys, plan_.k.position, plan_.k.element,
                queries_, plan_.depth, nullptr, scores_);
      }
      adjust_scores(key, keys);
      exponentiate(keys, rounds);
      const float* keep = std::exchange(decay, decay_);
      if (rounds) {
        multiply_in_int16(rounded_->values(key), plan_.value_depth,
                          {scores_, width_, weight_scales_}, keys, keep, results_);
      } else {
        product(data_.v + plan_.v.at(b_, key_head, key), plan_.value_depth, plan_.v.element,
                plan_.v.position, scores_, keys, keep, results_);
      }
    }
    if (decay == nullptr) std::fill_n(results_, plan_.value_depth * width_, 0.0F);

    for (int64_t column = 0; column < width_; column += kLanes) {
      divide(plan_, columns(plan_.value_depth), results_ + column, hn::Load(d, total_ + column));
    }
    const std::array<CopyAxis, 2> axes{
        {{count_, 1, plan_.y.position}, {plan_.value_depth, width_, plan_.y.element}}};
    StridedCopy(DType::float32, axes)(results_, data_.y + plan_.y.at(b_, head_, first_query_));
  }

 private:
  static constexpr Floats d{};

  void multiply_in_int16(Rounded a, int64_t rows, Rounded b, int64_t depth, const float* keep,
                         float* out) const {
    if constexpr (kMayRound) {
      static constexpr std::array kMultiply{multiply_rounded<1>, multiply_rounded<2>,
                                            multiply_rounded<3>, multiply_rounded<kMostVectors>};
      kMultiply[width_ / kLanes - 1](a, rows, b, depth, keep, out);
    }
  }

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

  const float* mask_at(const float* mask, const HeadStrides& strides, int64_t key) const {
    return mask + strides.at(b_, head_, first_query_) + key * strides.element;
  }

  [[gnu::flatten]] HWY_NOINLINE bool is_below(const float* mask, const HeadStrides& strides,
                                              int64_t key, int64_t keys, float bound) const {
    return all_hold(mask_at(mask, strides, key), count_, keys, strides,
                    [bound](FloatVector entries) { return hn::Lt(entries, splat(bound)); });
  }

  /// Whether the masks give these keys no weight beside those already seen. Models that spell out
  /// their causal mask use the lowest float. No mask that is added hides a NaN or an infinity.
  bool is_hidden(int64_t key_head, int64_t key, int64_t keys) const {
    constexpr float kBlocked = -1e30F;
    constexpr float kSeen = 1e20F;
    const auto blocks = [&](const float* mask, const HeadStrides& strides, const float* other,
                            const HeadStrides& other_strides) {
      return mask && *mask_at(mask, strides, key) < kBlocked &&
             is_below(mask, strides, key, keys, kBlocked) &&
             (!other || is_below(other, other_strides, key, keys, kSeen));
    };
    return (blocks(data_.mask, plan_.mask, data_.first_mask, plan_.first_mask) ||
            blocks(data_.first_mask, plan_.first_mask, data_.mask, plan_.mask)) &&
           std::all_of(top_, top_ + count_, [](float top) { return top > -kSeen; }) &&
           has_moderate_queries_ &&
           is_moderate(data_.k + plan_.k.at(b_, key_head, key), keys, plan_.depth, plan_.k) &&
           has_moderate_values_;
  }

  HWY_NOINLINE void apply_mask(const float* mask, const HeadStrides& strides, bool selects,
                               int64_t key, int64_t keys) const {
    mask = mask_at(mask, strides, key);
    // Most blocks of most masks are all zeros.
    if (is_within(std::numeric_limits<float>::min(), mask, count_, keys, strides)) return;
    const bool is_shared = strides.position == 0 || count_ == 1;
    if (!is_shared) load_transposed(mask, strides, keys, mask_);
    update(scores_, keys, [&](FloatVector scores, int64_t row, int64_t column) {
      const FloatVector entries = is_shared ? splat(mask[row * strides.element])
                                            : hn::Load(d, mask_ + row * width_ + column);
      return masked(scores, entries, selects);
    });
  }

  void adjust_scores(int64_t key, int64_t keys) const {
    if (plan_.softcap > 0) {
      update(scores_, keys, [&](FloatVector scores, int64_t, int64_t) {
        return capped(scores, static_cast<float>(plan_.softcap));
      });
    }
    if (data_.first_mask) {
      apply_mask(data_.first_mask, plan_.first_mask, plan_.first_mask_selects, key, keys);
    }
    if (data_.mask) apply_mask(data_.mask, plan_.mask, false, key, keys);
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

  void exponentiate(int64_t keys, bool rounds) {
    // A power is a long chain of operations, so several go side by side.
    constexpr int64_t kTogether = 4;
    const int64_t rows = round_up(keys, kTogether);
    const int64_t width = width_;
    const Underflow underflow = has_moderate_values_ ? kAbrupt : kGradual;
    std::fill(scores_ + keys * width, scores_ + rows * width, -kInfinity<float>);
    for (int64_t column = 0; column < width; column += kLanes) {
      float* const begin = scores_ + column;
      float* const end = begin + rows * width;
      const FloatVector old_top = hn::Load(d, top_ + column);
      FloatVector own_top = splat(-kInfinity<float>);
      for (const float* at = begin; at != end; at += kTogether * width) {
        own_top = hn::Max(
            own_top, hn::Max(hn::Max(hn::Load(d, at), hn::Load(d, at + width)),
                             hn::Max(hn::Load(d, at + 2 * width), hn::Load(d, at + 3 * width))));
      }
      const FloatVector top = hn::Max(old_top, own_top);
      const FloatVector shift = shift_for<float>(top);
      FloatVector total = hn::Zero(d);
      for (float* at = begin; at != end; at += kTogether * width) {
        FloatVector weights[kTogether];
        ONNXRUN_UNROLLED
        for (int64_t i = 0; i < kTogether; ++i)
          weights[i] = exp_of_negative(d, hn::Sub(hn::Load(d, at + i * width), shift), underflow);
        ONNXRUN_UNROLLED
        for (int64_t i = 0; i < kTogether; ++i) hn::Store(weights[i], d, at + i * width);
        total = hn::Add(total,
                        hn::Add(hn::Add(weights[0], weights[1]), hn::Add(weights[2], weights[3])));
      }
      if (rounds) {
        // The sum of the weights' squares is at most the largest times their total.
        const FloatVector largest =
            hn::Max(exp_of_negative(d, hn::Sub(own_top, shift), underflow), splat(1e-15F));
        const FloatVector factor = int16_factor(largest, hn::Div(total, largest));
        hn::Store(hn::Div(splat(1.0F), factor), d, weight_scales_ + column);
        for (int64_t row = 0; row < rows; row += 2)
          round_pair(begin + row * width, width, factor, begin + row / 2 * width);
      }
      const FloatVector decay = exp_of_negative(d, hn::Sub(old_top, shift), underflow);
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
  const bool has_moderate_values_;
  /// Null unless the products are in int16.
  const RoundedHead* rounded_;
  float* const scores_;
  float* const mask_;
  float* const queries_;
  float* const results_;
  bool has_moderate_queries_ = false;
  HWY_ALIGN float query_scales_[kMostQueries];
  HWY_ALIGN float weight_scales_[kMostQueries];
  HWY_ALIGN float top_[kMostQueries];
  HWY_ALIGN float total_[kMostQueries];
  /// What the latest block's new maximum multiplies the earlier sums by.
  HWY_ALIGN float decay_[kMostQueries];
};

}  // namespace onnxrun::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
