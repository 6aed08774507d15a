#pragma once

// Exact products of 8-bit quantised values: no partial sum saturates, and only the 32-bit total can
// wrap.

#include <cstddef>
#include <cstdint>

#include "ops/kernels/quantized/quantize.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// A [depth, columns] matrix of quantised values.
struct QuantizedMatrix {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  size_t depth = 0;
  size_t columns = 0;
  size_t depth_stride = 0;
  size_t column_stride = 1;
  /// Reorders the depth from [depth / taps, taps] to [taps, depth / taps], as filters need.
  size_t taps = 1;
};

/// The most bytes that pack() writes.
size_t packed_quantized_bound(size_t depth, size_t columns);
/// Lays a matrix out for this CPU and returns the bytes used, a multiple of kAlignment.
size_t pack(const QuantizedMatrix& matrix, std::byte* target);
/// Writes a packed matrix densely, with its depth as reordered and its values shifted to be signed.
void unpack(const std::byte* packed, size_t depth, size_t columns, int8_t* target);
/// The bytes that pack() returned.
size_t packed_quantized_size(const std::byte* packed, size_t depth, size_t columns);

/// One value for all columns, or one for each; none if `values` is null.
template <class T>
struct PerColumn {
  const T* values = nullptr;
  bool varies = false;

  PerColumn from(size_t column) const { return {varies ? values + column : values, varies}; }
};

/// How sums of products of A and B become C. `a` and `b` stand for distances from zero points.
struct Requantization {
  enum class Result : uint8_t {
    /// sum(a * b) + bias.
    int32,
    /// That, times a.scale * b_scale, plus real_bias.
    float32,
    /// That again, quantised by `c`.
    quantized,
  };
  Result result = Result::int32;
  Quantization a;
  bool b_is_signed = false;
  PerColumn<uint8_t> b_zero;
  PerColumn<float> b_scale;
  PerColumn<int32_t> bias;
  PerColumn<float> real_bias;
  Quantization c;

  size_t result_size() const { return result == Result::quantized ? 1 : 4; }
  /// The same for the columns from `column` on.
  Requantization from(size_t column) const {
    return {result,
            a,
            b_is_signed,
            b_zero.from(column),
            b_scale.from(column),
            bias.from(column),
            real_bias.from(column),
            c};
  }
};

/// C = A x B, where A is [rows, depth] and C is [rows, columns]. Strides count elements.
struct IntegerProduct {
  size_t rows = 0;
  size_t depth = 0;
  size_t columns = 0;
  const uint8_t* a = nullptr;
  size_t a_stride = 0;
  /// If set, A is not in memory, and this writes its rows [first, first + count).
  FunctionRef<void(size_t first, size_t count, uint8_t* target, size_t stride)> gather = {};
  /// From pack().
  const std::byte* b = nullptr;
  std::byte* c = nullptr;
  size_t c_stride = 0;
  Requantization how;
};

/// The rows of the tallest register tile.
inline constexpr size_t kIntegerTileRows = 6;

/// The bytes of scratch that a product needs for each thread, a multiple of kAlignment.
size_t integer_product_scratch(size_t depth);
void multiply(const IntegerProduct& product, ThreadPool& pool, std::byte* scratch);

}  // namespace onnxrun
