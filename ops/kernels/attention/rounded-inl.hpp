// Attention's two products in int16, for the precision "fast". As in gemm/int16.cpp, whatever is
// summed over is scaled to a norm that cannot overflow. Included once for each instruction set.
#if defined(ONNXRUN_ATTENTION_ROUNDED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_ATTENTION_ROUNDED_INL
#undef ONNXRUN_ATTENTION_ROUNDED_INL
#else
#define ONNXRUN_ATTENTION_ROUNDED_INL
#endif

#include "ops/kernels/attention/scores-inl.hpp"
#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/gemm/int16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE::attention {

/// Narrower vectors are not worth the code.
inline constexpr bool kMayRound = HWY_TARGET <= HWY_AVX2;

/// Turns two rows of a vector of columns into the first one's words.
HWY_INLINE void round_pair(const float* rows, int64_t stride, FloatVector factor, float* words) {
  store_pair(nearest_to(hn::Load(Floats(), rows), factor),
             nearest_to(hn::Load(Floats(), rows + stride), factor), words);
}

/// Rounds an even number of rows of moderate numbers into the first half of their room.
HWY_NOINLINE inline void round_columns(float* matrix, int64_t rows, int64_t width, float* scales) {
  const Floats d;
  for (int64_t column = 0; column < width; column += kFloatLanes) {
    float* const first = matrix + column;
    // The floor keeps the squares from vanishing, and such numbers change no result.
    FloatVector largest = hn::Set(d, 1e-15F);
    FloatVector squares[2] = {hn::Zero(d), hn::Zero(d)};
    for (int64_t row = 0; row < rows; row += 2) {
      const FloatVector pair[] = {hn::Load(d, first + row * width),
                                  hn::Load(d, first + (row + 1) * width)};
      largest = hn::Max(largest, hn::Max(hn::Abs(pair[0]), hn::Abs(pair[1])));
      squares[0] = hn::MulAdd(pair[0], pair[0], squares[0]);
      squares[1] = hn::MulAdd(pair[1], pair[1], squares[1]);
    }
    const FloatVector factor =
        int16_factor(largest, hn::Div(hn::Add(squares[0], squares[1]), hn::Mul(largest, largest)));
    hn::Store(hn::Div(hn::Set(d, 1), factor), d, scales + column);
    for (int64_t row = 0; row < rows; row += 2)
      round_pair(first + row * width, width, factor, first + row / 2 * width);
  }
}

/// Rows of words, each of two steps of the depth, and a scale for each of their columns.
struct Rounded {
  const float* words;
  int64_t stride;
  const float* scales;
};

/// out = out * keep + a^T * b, like multiply().
template <int kVectors>
[[gnu::flatten]] HWY_NOINLINE void multiply_rounded(Rounded a, int64_t rows, Rounded b,
                                                    int64_t depth, const float* keep, float* out) {
  constexpr int kRows = kVectors <= (kHas32Registers ? 3 : 1) ? 8 : 4;
  constexpr int64_t kWidth = kVectors * kFloatLanes;
  const Floats d;
  for (int64_t first = 0; first < rows; first += kRows, out += kRows * kWidth) {
    RegisterTile<int32_t, kRows, kVectors> tile;
    tile.each([&](IntVector& sum, int, int64_t) { sum = hn::Zero(Ints()); });
    const float* left = a.words + first;
    for (const float* right = b.words; right < b.words + ceil_div(depth, 2) * kWidth;
         right += kWidth, left += a.stride) {
      tile.add_step(
          [&](int row) { return word_at(left + row); },
          [&](int v) { return hn::BitCast(Ints(), hn::Load(d, right + v * kFloatLanes)); },
          AddPairProducts<HWY_TARGET <= HWY_AVX3>());
    }
    tile.each([&](IntVector& sum, int row, int64_t column) {
      float* target = out + row * kWidth + column;
      const FloatVector scaled = hn::Mul(hn::ConvertTo(d, sum), hn::Load(d, b.scales + column));
      const FloatVector before =
          keep ? hn::Mul(hn::Load(d, target), hn::Load(d, keep + column)) : hn::Zero(d);
      hn::Store(hn::MulAdd(scaled, hn::Set(d, a.scales[first + row]), before), d, target);
    });
  }
}

/// One head's keys and values, by blocks of keys.
class RoundedHead {
 public:
  static int64_t floats(const AttentionPlan& plan) {
    return (ceil_div(plan.keys, kKeyBlock) + 1) * block_floats(plan);
  }

  RoundedHead(const AttentionPlan& plan, float* memory) : plan_(plan), memory_(memory) {}

  HWY_NOINLINE void fill(const float* k, const float* v, int64_t keys) const {
    for (int64_t key = 0; key < keys; key += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, keys - key);
      // Each is copied to its own place, and spills into what is written later.
      const auto round = [&](const float* source, std::array<CopyAxis, 2> axes, int64_t rows,
                             int64_t width, float* scales) {
        if (axes[0].count * axes[1].count < rows * width)
          std::fill_n(scales + width, rows * width, 0.0F);
        StridedCopy(DType::float32, axes)(source, scales + width);
        round_columns(scales + width, rows, width, scales);
      };
      round(k + key * plan_.k.position,
            {{{count, plan_.k.position, 1}, {plan_.depth, plan_.k.element, kKeyBlock}}},
            round_up(plan_.depth, 2), kKeyBlock, keys_at(key));
      const int64_t width = value_width(plan_);
      round(v + key * plan_.v.position,
            {{{count, plan_.v.position, width}, {plan_.value_depth, plan_.v.element, 1}}},
            round_up(count, 2), width, values_at(key));
    }
  }

  Rounded keys(int64_t key) const { return {keys_at(key) + kKeyBlock, kKeyBlock, keys_at(key)}; }
  Rounded values(int64_t key) const {
    return {values_at(key) + value_width(plan_), value_width(plan_), values_at(key)};
  }

 private:
  static int64_t value_width(const AttentionPlan& plan) { return round_up(plan.value_depth, 16); }
  static int64_t key_floats(const AttentionPlan& plan) {
    return (1 + ceil_div(plan.depth, 2)) * kKeyBlock;
  }
  static int64_t block_floats(const AttentionPlan& plan) {
    return key_floats(plan) + (1 + kKeyBlock / 2) * value_width(plan);
  }
  float* keys_at(int64_t key) const { return memory_ + key / kKeyBlock * block_floats(plan_); }
  float* values_at(int64_t key) const { return keys_at(key) + key_floats(plan_); }

  const AttentionPlan& plan_;
  float* memory_;
};

}  // namespace onnxrun::HWY_NAMESPACE::attention
HWY_AFTER_NAMESPACE();

#endif
