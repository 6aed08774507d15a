#pragma once

// Loops over 8-bit quantised values. Signed and unsigned ones both travel as uint8_t.

#include <cstddef>
#include <cstdint>

namespace onnxrun {

/// A quantised value q stands for (q - zero) * scale.
struct Quantization {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;

  int32_t lowest() const { return is_signed ? -128 : 0; }
  int32_t highest() const { return is_signed ? 127 : 255; }
};

/// Divides by the scale, rounds ties to even, adds the zero point and saturates. NaN goes lowest.
void quantize(const float* x, uint8_t* y, size_t count, Quantization to);
void dequantize(const uint8_t* x, float* y, size_t count, Quantization from);
/// Multiplies each column of a dense matrix by its scale.
void scale_columns(float* x, size_t rows, size_t columns, const float* scales);

/// Gives each half of `count` bytes a byte of its own, the low half first.
void unpack_nibbles(const uint8_t* x, uint8_t* y, size_t count);

int64_t sum_of_quantized(const uint8_t* x, size_t count, bool is_signed);

struct ValueRange {
  float low = 0;
  float high = 0;
};
/// The smallest interval that holds zero and the values. NaNs are skipped.
ValueRange span_with_zero(const float* x, size_t count);
/// The unsigned quantisation that just covers such an interval, as DynamicQuantizeLinear's does.
Quantization quantization_over(ValueRange span);
/// Quantises by that, and dequantises again.
void round_to_8_bits(const float* x, float* y, size_t count);

/// A sum or a product of two arrays of quantised values, quantised again.
struct QuantizedBinary {
  bool multiply = false;
  Quantization a;
  Quantization b;
  Quantization y;
};
void combine(const QuantizedBinary& how, const uint8_t* a, const uint8_t* b, uint8_t* y,
             size_t count);

/// The elementwise maximum of at least one row of `count` quantised values.
void max_of_quantized(const uint8_t* const* rows, size_t row_count, uint8_t* y, size_t count,
                      bool is_signed);

}  // namespace onnxrun
