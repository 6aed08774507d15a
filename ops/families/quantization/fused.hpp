#pragma once

// The nodes that quantised operators are lowered to, and that passes make of them.

#include <cstdint>
#include <optional>
#include <string_view>

#include "ops/kernels/quantized/compressed_gemm.hpp"
#include "ops/kernels/quantized/integer_gemm.hpp"
#include "runtime/executor/context.hpp"

namespace onnxrun {

/// Exact products of 8-bit quantised values. The result is quantised if kResultZero is given, else
/// float32 if kDataScale is, else int32. With "packed_shape" and "packed_signed", kQuantizedWeights
/// is packed. The matrix product may have its weights "transposed"; the convolution is
/// channels-last.
inline constexpr std::string_view kIntegerMatMul = "onnxrun:IntegerMatMul";
inline constexpr std::string_view kIntegerConv = "onnxrun:IntegerConv";
/// The most products of two 8-bit distances whose sum always fits int32. Longer sums may wrap, as
/// ONNX allows its integer operators, but not in a matrix product that is marked "never_wraps".
inline constexpr size_t kMostExactDepth = INT32_MAX / (255 * 255);
/// The inputs of both, which begin as QLinearConv's do. Scales are float32.
enum IntegerInput : uint8_t {
  kQuantizedData,
  kDataScale,
  kDataZero,
  kQuantizedWeights,
  kWeightScale,
  kWeightZero,
  kResultScale,
  kResultZero,
  kIntegerBias,
  kRealBias,
  kIntegerInputs,
};

/// A sum of two tensors of quantised values, or with "multiply" a product. "scales" and "zeros"
/// list the quantisation of both and of the result, whose type is "to".
inline constexpr std::string_view kQuantizedBinary = "onnxrun:QuantizedBinary";
/// Replaces each byte by that entry of the second input, which has 256.
inline constexpr std::string_view kLookUp = "onnxrun:LookUp";
/// DequantizeLinear by one scale, and then GlobalAveragePool.
inline constexpr std::string_view kQuantizedMean = "onnxrun:QuantizedMean";
/// MaxPool on channels-last quantised values.
inline constexpr std::string_view kQuantizedMaxPool = "onnxrun:QuantizedMaxPool";
/// A float32 product with packed weights and perhaps a bias. See attributes_of(); the nibbles
/// may also have 16 "levels".
inline constexpr std::string_view kCompressedMatMul = "onnxrun:CompressedMatMul";
Attributes attributes_of(const CompressedFormat& format, bool coarse);

/// The weights of an integer node, packed or not.
struct QuantizedWeights {
  explicit QuantizedWeights(const NodeContext& op);
  Shape shape;
  bool is_signed;
  bool packed;
};
/// What is known of that shape before a run.
std::optional<Shape> weights_shape(const Infer& op);
DType result_type(const NodeContext& op);
/// The same as Rules::type.
DType integer_result_type(const Node& node, const Graph& graph);
/// A node's Requantization. `offsets` says which element of each input to start from, and
/// `varies` which inputs have an element for each column.
Requantization requantization(const Run& run, bool b_is_signed, const size_t* offsets,
                              const bool* varies);

/// The last two axes of `shape` as a matrix.
QuantizedMatrix matrix_of(const uint8_t* quants, bool is_signed, const Shape& shape,
                          bool transposed);
/// Whether each result of a convolution with these valid filters reads one channel of its own.
inline bool is_depthwise(const Shape& filters, int64_t groups) {
  return filters[0] == groups && filters[1] == 1;
}
/// The filters of one group as a matrix.
QuantizedMatrix filters_of(const uint8_t* quants, bool is_signed, const Shape& shape, size_t groups,
                           size_t group);

}  // namespace onnxrun
