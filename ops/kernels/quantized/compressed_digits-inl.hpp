// Multiplies compressed weights by floats with the dot product of bytes, a digit of each float at a
// time. Included once for each instruction set.
#if defined(ONNXRUN_COMPRESSED_DIGITS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_COMPRESSED_DIGITS_INL
#undef ONNXRUN_COMPRESSED_DIGITS_INL
#else
#define ONNXRUN_COMPRESSED_DIGITS_INL
#endif

#include "ops/kernels/quantized/compressed_panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

/// A chunk of a row of A, as bytes to multiply weights by. At full precision it is three of these:
/// the digits in base 256 of a 24-bit fraction of its largest element.
struct Digits {
  int8_t quants[32];
  /// Of the lowest digit alone.
  float scale;
  int32_t negated_sum;
};
inline constexpr size_t kPlaces = 3;
/// A tile takes the three digits of one row, or four coarse rows.
inline constexpr size_t kTileDigits = 4;

/// Returns false for infinities, NaNs and the tiniest numbers, which have no such form.
inline bool to_digits(const float* a, size_t count, size_t places, Digits* digits) {
  const Floats d;
  const Ints ints;
  constexpr size_t kVectors = sizeof(Digits::quants) / kFloatLanes;
  FloatVector x[kVectors];
  IntVector largest = hn::Zero(ints);
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    const size_t first = v * kFloatLanes;
    x[v] = first < count ? load_up_to(d, a + first, count - first) : hn::Zero(d);
    // As integers, NaNs are the largest magnitudes.
    largest = hn::Max(largest, hn::BitCast(ints, hn::Abs(x[v])));
  }
  const float bound = hn::GetLane(hn::BitCast(d, hn::MaxOfLanes(ints, largest)));
  if (bound != 0 && !(bound > 1e-24f && bound < kLargestUnscaled)) return false;
  const float top = places == 1 ? 127 : 127 << 16;
  const FloatVector factor = hn::Set(d, bound == 0 ? 0 : top / bound);
  IntVector rest[kVectors];
  ONNXRUN_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) rest[v] = hn::NearestInt(hn::Mul(x[v], factor));
  digits->scale = bound / top;
  for (size_t place = 0; place < places; ++place) {
    IntVector sum = hn::Zero(ints);
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      const IntVector digit = hn::ShiftRight<24>(hn::ShiftLeft<24>(rest[v]));
      rest[v] = hn::ShiftRight<8>(hn::Sub(rest[v], digit));
      sum = hn::Sub(sum, digit);
      hn::StoreU(hn::TruncateTo(QuantizedBytes(), hn::BitCast(Words(), digit)), QuantizedBytes(),
                 reinterpret_cast<uint8_t*>(digits[place].quants) + v * kFloatLanes);
    }
    digits[place].negated_sum = hn::GetLane(hn::SumOfLanes(ints, sum));
  }
  return true;
}

inline constexpr size_t kMostHeaderBytes = kPanelWidth * (sizeof(float) + 1);

/// Multiplies a panel by the first kRows of each chunk's kTileDigits. Without kNative, a chunk's
/// sums must fit 16 bits, as those of nibbles do.
template <bool kNative, size_t kRows>
void multiply_digits(const CompressedProduct& product, size_t panel, const Digits* digits,
                     Fetcher fetcher, float (*totals)[kPanelWidth]) {
  const Floats d;
  const CompressedFormat& format = product.format;
  const size_t depth = format.padded_depth();
  const size_t chunk = format.chunk();
  const bool bytes = kNative && format.element == Element::byte;
  // A signed dot product takes bytes less 128.
  const int32_t shift = dot_is_signed() && bytes ? 128 : 0;
  clear<kRows>(totals);
  WeightBlock block(product, panel, 0);
  const auto offset = [&](size_t r, size_t v) HWY_ATTR {
    const IntVector zero = hn::Sub(block.zero(v), hn::Set(Ints(), shift));
    const IntVector negated_sum = hn::Set(Ints(), digits[r].negated_sum);
    return dot_is_signed() ? hn::Mul(zero, negated_sum) : multiply_small(zero, negated_sum);
  };
  const std::byte* weights = nullptr;
  for (size_t first = 0; first < depth; first += chunk, digits += kTileDigits) {
    if ((first & (format.block - 1)) == 0) {
      weights = kRows == 1 && kMayHaveNativeDot ? block.open_inline() : block.open();
      fetcher.fetch<kMostHeaderBytes>(weights - kMostHeaderBytes);
    }
    IntVector sums[kRows][kPanelVectors];
    ONNXRUN_UNROLLED
    for (size_t i = 0; i < kRows * kPanelVectors; ++i) {
      // The zero point's share, which would not fit 16 bits, starts a sum of 32.
      sums[i / kPanelVectors][i % kPanelVectors] =
          kNative ? offset(i / kPanelVectors, i % kPanelVectors) : hn::Zero(Ints());
    }
    const auto add = [&](size_t k, size_t v, IntVector quants) HWY_ATTR {
      ONNXRUN_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        sums[r][v] = narrow_dot<kNative>(sums[r][v], quants, broadcast_word(digits[r].quants + k));
      }
    };
    size_t k = 0;
    do {
      fetcher.fetch<4 * kPanelWidth>(weights);
      const IntVector signs = hn::Set(Ints(), static_cast<int32_t>(shift * 0x01010101U));
      const IntVector low_nibbles = hn::Set(Ints(), 0x0f0f0f0f);
      if (bytes) {
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kPanelVectors; ++v) add(k, v, hn::Xor(words_of(weights, v), signs));
      } else {
        ONNXRUN_UNROLLED
        for (size_t v = 0; v < kPanelVectors; ++v) {
          const IntVector words = words_of(weights, v);
          add(k, v, hn::And(words, low_nibbles));
          add(k + 4, v, hn::And(hn::ShiftRight<4>(words), low_nibbles));
        }
      }
      weights += 4 * kPanelWidth;
      k += bytes ? 4 : 8;
    } while (k < chunk);
    const auto sum = [&](size_t r, size_t v) HWY_ATTR {
      return kNative ? sums[r][v] : hn::Add(widen_sum<kNative>(sums[r][v]), offset(r, v));
    };
    const auto accumulate = [&](size_t r, size_t v, FloatVector steps) HWY_ATTR {
      const FloatVector scale = hn::Mul(block.scale(v), hn::Set(d, digits[r].scale));
      float* total = totals[r] + v * kFloatLanes;
      hn::Store(hn::MulAdd(steps, scale, hn::Load(d, total)), d, total);
    };
    ONNXRUN_UNROLLED
    for (size_t v = 0; v < kPanelVectors; ++v) {
      if constexpr (kRows == kPlaces) {
        // The sums of the two lower digits fit 32 bits together.
        const IntVector low = hn::Add(hn::ShiftLeft<8>(sum(1, v)), sum(0, v));
        accumulate(
            0, v,
            hn::MulAdd(hn::ConvertTo(d, sum(2, v)), hn::Set(d, 1 << 16), hn::ConvertTo(d, low)));
      } else {
        ONNXRUN_UNROLLED
        for (size_t r = 0; r < kRows; ++r) accumulate(r, v, hn::ConvertTo(d, sum(r, v)));
      }
    }
  }
}

template <size_t kRows>
auto digits_kernel() {
  // NOLINTNEXTLINE(misc-redundant-expression): alike only for a target without dot products
  return has_native_dot() ? multiply_digits<kMayHaveNativeDot, kRows>
                          : multiply_digits<false, kRows>;
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
