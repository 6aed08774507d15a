#include "ops/kernels/quantized/quantize.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/base/buffer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/kernels/quantized/quantize.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/kernels/quantized/quantize-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace onnxrun::HWY_NAMESPACE {

void quantize(const float* x, uint8_t* y, size_t count, Quantization to) {
  const Floats d;
  const QuantizedWriter write(to);
  // A product with the reciprocal would move ties.
  const FloatVector scale = hn::Set(d, to.scale);
  const auto steps = [&](size_t i, size_t n)
                         HWY_ATTR { return hn::Div(load_up_to(d, x + i, n), scale); };
  size_t i = 0;
  for (; i + 2 * kFloatLanes <= count; i += 2 * kFloatLanes) {
    write(steps(i, kFloatLanes), steps(i + kFloatLanes, kFloatLanes), y + i, 2 * kFloatLanes);
  }
  for (; i < count; i += kFloatLanes) write(steps(i, count - i), y + i, count - i);
}

void dequantize(const uint8_t* x, float* y, size_t count, Quantization from) {
  const Floats d;
  const QuantizedReader read(from);
  const FloatVector scale = hn::Set(d, from.scale);
  for_vectors(count, [&](size_t i, size_t n)
                         HWY_ATTR { store_up_to(hn::Mul(read(x + i, n), scale), d, y + i, n); });
}

void scale_columns(float* x, size_t rows, size_t columns, const float* scales) {
  const Floats d;
  for (; rows > 0; --rows, x += columns) {
    for_vectors(columns, [&](size_t i, size_t n) HWY_ATTR {
      store_up_to(hn::Mul(load_up_to(d, x + i, n), load_up_to(d, scales + i, n)), d, x + i, n);
    });
  }
}

void unpack_nibbles(const uint8_t* x, uint8_t* y, size_t count) {
  const hn::Full128<uint8_t> d;
  for (; count >= hn::Lanes(d); count -= hn::Lanes(d), x += hn::Lanes(d), y += 2 * hn::Lanes(d)) {
    const auto both = hn::LoadU(d, x);
    hn::StoreInterleaved2(hn::And(both, hn::Set(d, 15)), hn::ShiftRight<4>(both), d, y);
  }
  for (size_t i = 0; i < 2 * count; ++i) y[i] = x[i / 2] >> (i % 2 * 4) & 15;
}

int64_t sum_of_quantized(const uint8_t* x, size_t count, bool is_signed) {
  constexpr hn::ScalableTag<uint8_t> d;
  const hn::ScalableTag<uint64_t> wide;
  const uint8_t shift = is_signed ? 0x80 : 0;
  auto sums = hn::Zero(wide);
  for_vectors<hn::MaxLanes(d)>(count, [&](size_t i, size_t n) HWY_ATTR {
    sums = hn::Add(sums, hn::SumsOf8(hn::Xor(load_up_to(d, x + i, n), hn::Set(d, shift))));
  });
  return static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(wide, sums)) -
                              shift * round_up(count, hn::MaxLanes(d)));
}

ValueRange span_with_zero(const float* x, size_t count) {
  const Floats d;
  FloatVector low = hn::Zero(d);
  FloatVector high = low;
  // With a NaN first, Min and Max give their second argument on every target.
  const auto add = [&](FloatVector value, FloatVector& least, FloatVector& most) HWY_ATTR {
    least = hn::Min(value, least);
    most = hn::Max(value, most);
  };
  // A second pair hides the latency.
  FloatVector other_low = low;
  FloatVector other_high = low;
  size_t i = 0;
  for (; i + 2 * kFloatLanes <= count; i += 2 * kFloatLanes) {
    add(hn::LoadU(d, x + i), low, high);
    add(hn::LoadU(d, x + i + kFloatLanes), other_low, other_high);
  }
  for (; i < count; i += kFloatLanes) add(load_up_to(d, x + i, count - i), low, high);
  low = hn::Min(low, other_low);
  high = hn::Max(high, other_high);
  return {hn::GetLane(hn::MinOfLanes(d, low)), hn::GetLane(hn::MaxOfLanes(d, high))};
}

// Each byte stays in its word, so nothing crosses lanes.
void combine(const QuantizedBinary& how, const uint8_t* a, const uint8_t* b, uint8_t* y,
             size_t count) {
  const Floats d;
  const hn::ScalableTag<uint8_t> bytes;
  const auto flip = [&](hn::Vec<decltype(bytes)> quants, Quantization by)
                        HWY_ATTR { return hn::Xor(quants, hn::Set(bytes, -by.lowest())); };
  const Quantization a_by = how.a;
  const Quantization b_by = how.b;
  const Quantization y_by = how.y;
  const IntVector a_zero = hn::Set(Ints(), a_by.zero - a_by.lowest());
  const IntVector b_zero = hn::Set(Ints(), b_by.zero - b_by.lowest());
  const bool multiply = how.multiply;
  const FloatVector a_scale = hn::Set(d, a_by.scale * (multiply ? b_by.scale : 1) / y_by.scale);
  const FloatVector b_scale = hn::Set(d, b_by.scale / y_by.scale);
  const QuantizedWriter write(y_by);
  // Added to each rounded value, this leaves its unsigned byte and nothing above it.
  const uint32_t to_byte = y_by.zero - y_by.lowest() - std::bit_cast<uint32_t>(kRounder);
  const IntVector to_bytes = hn::Set(Ints(), static_cast<int32_t>(to_byte * 0x01010101));
  for (size_t i = 0; i < count; i += hn::Lanes(bytes)) {
    const IntVector a_words = hn::BitCast(Ints(), flip(load_up_to(bytes, a + i, count - i), a_by));
    const IntVector b_words = hn::BitCast(Ints(), flip(load_up_to(bytes, b + i, count - i), b_by));
    IntVector words = to_bytes;
#pragma GCC unroll 4
    for (size_t byte = 0; byte < 4; ++byte) {
      const FloatVector left = hn::ConvertTo(d, hn::Sub(byte_of(a_words, byte), a_zero));
      const FloatVector right = hn::ConvertTo(d, hn::Sub(byte_of(b_words, byte), b_zero));
      const FloatVector steps = multiply ? hn::Mul(hn::Mul(left, right), a_scale)
                                         : hn::MulAdd(left, a_scale, hn::Mul(right, b_scale));
      words = hn::Add(words, hn::ShiftLeftSame(write.rounded(steps), 8 * byte));
    }
    store_up_to(flip(hn::BitCast(bytes, words), y_by), bytes, y + i, count - i);
  }
}

void max_of_quantized(const uint8_t* const* rows, size_t row_count, uint8_t* y, size_t count,
                      bool is_signed) {
  constexpr hn::ScalableTag<uint8_t> d;
  const auto flip = hn::Set(d, is_signed ? 0x80 : 0);
  for_vectors<hn::MaxLanes(d)>(count, [&](size_t i, size_t n) HWY_ATTR {
    auto largest = hn::Zero(d);
    for (size_t row = 0; row < row_count; ++row) {
      largest = hn::Max(largest, hn::Xor(load_up_to(d, rows[row] + i, n), flip));
    }
    store_up_to(hn::Xor(largest, flip), d, y + i, n);
  });
}

}  // namespace onnxrun::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxrun {

void quantize(const float* x, uint8_t* y, size_t count, Quantization to) {
  ONNXRUN_DISPATCH(quantize)(x, y, count, to);
}

void dequantize(const uint8_t* x, float* y, size_t count, Quantization from) {
  ONNXRUN_DISPATCH(dequantize)(x, y, count, from);
}

void scale_columns(float* x, size_t rows, size_t columns, const float* scales) {
  ONNXRUN_DISPATCH(scale_columns)(x, rows, columns, scales);
}

void unpack_nibbles(const uint8_t* x, uint8_t* y, size_t count) {
  HWY_STATIC_DISPATCH(unpack_nibbles)(x, y, count);
}

int64_t sum_of_quantized(const uint8_t* x, size_t count, bool is_signed) {
  return ONNXRUN_DISPATCH(sum_of_quantized)(x, count, is_signed);
}

ValueRange span_with_zero(const float* x, size_t count) {
  return ONNXRUN_DISPATCH(span_with_zero)(x, count);
}

Quantization quantization_over(ValueRange span) {
  Quantization to;
  if (span.high > span.low) to.scale = (span.high - span.low) / 255;
  to.zero = std::rint(std::min(255.0f, std::max(0.0f, -span.low / to.scale)));
  return to;
}

void round_to_8_bits(const float* x, float* y, size_t count) {
  const Quantization by = quantization_over(span_with_zero(x, count));
  uint8_t quants[1024];
  for (size_t first = 0; first < count; first += sizeof quants) {
    const size_t part = std::min(sizeof quants, count - first);
    quantize(x + first, quants, part, by);
    dequantize(quants, y + first, part, by);
  }
}

void combine(const QuantizedBinary& how, const uint8_t* a, const uint8_t* b, uint8_t* y,
             size_t count) {
  ONNXRUN_DISPATCH(combine)(how, a, b, y, count);
}

void max_of_quantized(const uint8_t* const* rows, size_t row_count, uint8_t* y, size_t count,
                      bool is_signed) {
  ONNXRUN_DISPATCH(max_of_quantized)(rows, row_count, y, count, is_signed);
}

}  // namespace onnxrun
#endif
