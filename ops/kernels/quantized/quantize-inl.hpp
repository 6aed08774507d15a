// Included once for each instruction set: vectors of floats to and from 8-bit quantised values.
#if defined(ONNXRUN_QUANTIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNXRUN_QUANTIZE_INL
#undef ONNXRUN_QUANTIZE_INL
#else
#define ONNXRUN_QUANTIZE_INL
#endif

#include "ops/kernels/quantized/quantize.hpp"
#include "ops/kernels/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

using Ints = hn::RebindToSigned<Floats>;
using IntVector = hn::Vec<Ints>;
using Words = hn::RebindToUnsigned<Floats>;
/// As many quantised values as there are floats in a vector.
using QuantizedBytes = hn::Rebind<uint8_t, Floats>;

/// That byte of each word, by one shuffle, which clears the other three.
HWY_INLINE IntVector byte_of(IntVector words, size_t byte) {
  constexpr auto kClear = static_cast<int32_t>(0x80808000);
  alignas(16) static constexpr int32_t kFirstBytes[] = {kClear, kClear + 4, kClear + 8,
                                                        kClear + 12};
  return hn::TableLookupBytesOr0(
      words, hn::Add(hn::LoadDup128(Ints(), kFirstBytes), hn::Set(Ints(), byte)));
}

/// Reads quantised values as their distances from the zero point.
class QuantizedReader {
 public:
  explicit QuantizedReader(Quantization from)
      : flip_(hn::Set(Ints(), -from.lowest())), zero_(hn::Set(Ints(), from.zero - from.lowest())) {}

  HWY_INLINE IntVector steps(const uint8_t* quants, size_t count) const {
    return hn::Sub(
        hn::Xor(hn::PromoteTo(Ints(), load_up_to(QuantizedBytes(), quants, count)), flip_), zero_);
  }
  HWY_INLINE FloatVector operator()(const uint8_t* quants, size_t count) const {
    return hn::ConvertTo(Floats(), steps(quants, count));
  }

 private:
  IntVector flip_;
  IntVector zero_;
};

inline constexpr float kRounder = 0x1.8p23f;
/// Rounds to even and leaves the integer in the low bits, for magnitudes under 2^22.
HWY_INLINE IntVector round_to_low_bits(FloatVector value) {
  return hn::BitCast(Ints(), hn::Add(value, hn::Set(Floats(), kRounder)));
}

/// Writes distances from the zero point as quantised values.
class QuantizedWriter {
 public:
  explicit QuantizedWriter(Quantization to)
      : low_(hn::Set(Floats(), static_cast<float>(to.lowest() - to.zero))),
        high_(hn::Set(Floats(), static_cast<float>(to.highest() - to.zero))),
        zero_(hn::Set(Ints(), (to.zero & 0xff) * 0x10001)) {}

  HWY_INLINE void operator()(FloatVector steps, uint8_t* quants, size_t count) const {
    const IntVector quant = hn::Add(rounded(steps), zero_);
    store_up_to(hn::TruncateTo(QuantizedBytes(), hn::BitCast(Words(), quant)), QuantizedBytes(),
                quants, count);
  }
  /// Two vectors at once take fewer shuffles.
  HWY_INLINE void operator()(FloatVector first, FloatVector second, uint8_t* quants,
                             size_t count) const {
    const hn::Repartition<uint16_t, Floats> shorts;
    const hn::Rebind<uint8_t, decltype(shorts)> bytes;
    const auto both = hn::ConcatEven(shorts, hn::BitCast(shorts, rounded(second)),
                                     hn::BitCast(shorts, rounded(first)));
    store_up_to(hn::TruncateTo(bytes, hn::Add(both, hn::BitCast(shorts, zero_))), bytes, quants,
                count);
  }
  /// The distance, within the type's range, in the low bits.
  HWY_INLINE IntVector rounded(FloatVector steps) const {
    return round_to_low_bits(hn::Min(hn::Max(steps, low_), high_));
  }

 private:
  FloatVector low_;
  FloatVector high_;
  IntVector zero_;
};

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
