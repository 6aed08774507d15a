// Packs weights of 4 and 8 bits for products with floats, straight from the file.

#include <algorithm>

#include "ops/common/widened.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/quantized/passes.hpp"
#include "runtime/values/file_view.hpp"
#include "runtime/values/identical.hpp"
#include "runtime/values/weight_pages.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {
namespace {

using Element = CompressedFormat::Element;

/// The constants that a WeightSource reads.
struct Origin {
  const Tensor* weights;
  const Tensor* scales = nullptr;
  const Tensor* zeros = nullptr;
  /// The rows that share a scale in the model.
  size_t block = 0;
};

/// A scale is often a 16-bit weight over a power of two, and then needs no more bits than that.
DType narrowest_type(const Tensor& scales) {
  if (size_of(scales.dtype()) == 2) return scales.dtype();
  const Tensor wide = cast_tensor(scales, DType::float32);
  for (const DType type : {DType::bfloat16, DType::float16}) {
    if (identical(cast_tensor(cast_tensor(wide, type), DType::float32), wide)) return type;
  }
  return DType::float32;
}

Tensor pack_weights(const Graph& graph, const CompressedFormat& format, WeightSource source,
                    const Origin& origin) {
  const std::string layout = fmt::format(
      "compressed {}: {} by {}, blocks of {} from {}, zero points {}, {} bits, strides {} and {}, "
      "scales of {}",
      static_cast<int>(format.element), format.depth, format.columns, format.block, origin.block,
      format.has_zeros, source.bits, source.depth_stride, source.column_stride,
      name_of(format.scale_type));
  const auto evict = [&](std::span<const std::byte> part) {
    evict_from_memory(*origin.weights, part);
  };
  source.done_with = evict;
  return graph.weights->packed({origin.weights, origin.scales, origin.zeros}, layout, [&] {
    Tensor packed = allocate_weights(DType::uint8, format.bytes());
    pack(format, source, packed.bytes());
    return packed;
  });
}

void replace_product(Editor& editor, const Node& node, CompressedFormat format,
                     const WeightSource& source, const Origin& origin, ValueId bias,
                     bool coarse = false) {
  format.scale_type = narrowest_type(*origin.scales);
  Tensor packed = pack_weights(editor.graph(), format, source, origin);
  ValueId output = node.outputs[0];
  if (bias == kNoValue) bias = absorb_bias(editor, output, format.columns);
  editor.redirect(output, add_in_float(editor, kCompressedMatMul,
                                       {node.inputs[0], editor.constant(std::move(packed)), bias},
                                       attributes_of(format, coarse)));
}

bool compress_n_bits(Editor& editor, const Node& node) {
  Graph& graph = editor.graph();
  const auto given = [&](size_t input) {
    return node.input(input) == kNoValue ? nullptr : graph.peek(node.inputs[input]);
  };
  const Attributes& attributes = node.attributes;
  constexpr size_t kLargest = 1 << 28;
  const auto setting = [&](std::string_view name) -> size_t {
    return std::min<uint64_t>(attributes.integer(name), kLargest + 1);
  };
  const size_t depth = setting("K");
  const size_t columns = setting("N");
  const size_t block = setting("block_size");
  const size_t bits = setting("bits");
  if ((bits != 2 && bits != 4 && bits != 8) || block % CompressedFormat::kLeastBlock != 0 ||
      std::min({depth, columns, block}) == 0 || std::max({depth, columns, block}) > kLargest ||
      node.input(4) != kNoValue || attributes.integer("weight_prepacked") != 0) {
    return false;
  }
  const size_t blocks = ceil_div(depth, block);
  const size_t zero_bytes = ceil_div(blocks * bits, 8);
  const auto holds = [&](size_t input, uint64_t count) {
    return node.input(input) == kNoValue || (given(input) && given(input)->size() == count);
  };
  const Tensor* zeros = given(3);
  if (!holds(1, uint64_t{columns} * blocks * block * bits / 8) || !holds(2, columns * blocks) ||
      !holds(3, columns * zero_bytes) || !holds(5, columns) ||
      (zeros != nullptr && zeros->dtype() != DType::uint8)) {
    return false;
  }

  const Tensor scale_tensor = cast_tensor(*graph.constant(node.inputs[2]), DType::float32);
  const std::span<const float> scales = scale_tensor.data<float>();
  const auto scale = [&](size_t row, size_t column) {
    BlockScale result{scales[column * blocks + row / block], static_cast<uint8_t>(1 << (bits - 1))};
    if (zeros != nullptr) {
      result.zero = bit_field(zeros->bytes() + column * zero_bytes, row / block * bits, bits);
    }
    return result;
  };
  constexpr int64_t kInt8Accuracy = 4;
  replace_product(editor, node, block_format(bits, depth, columns, block, zeros != nullptr),
                  {given(1)->bytes(), bits, 1, blocks * block, 0, scale},
                  {given(1), given(2), zeros, block}, node.input(5),
                  attributes.integer("accuracy_level") == kInt8Accuracy);
  return true;
}

/// Adds what a DequantizeLinear says to the format and the source of its weights.
bool compress_dequantized(Editor& editor, const Node& node, const Node& dequantize,
                          const PlainProduct& product, CompressedFormat format,
                          WeightSource source) {
  Graph& graph = editor.graph();
  const DType dtype = editor.dtype(dequantize.inputs[0]);
  const Tensor* scale_tensor = graph.constant(dequantize.inputs[1]);
  const bool has_zeros = dequantize.input(2) != kNoValue;
  const Tensor* zeros = has_zeros ? graph.constant(dequantize.inputs[2]) : nullptr;
  if (!is_integer(dtype) || bits_of(dtype) > 8 || scale_tensor == nullptr ||
      (has_zeros && (zeros == nullptr || zeros->size() != scale_tensor->size()))) {
    return false;
  }
  const int64_t named = dequantize.attributes.integer_or("axis", 1);
  const int64_t depth_axis = product.transposed ? 1 : 0;
  const int64_t axis = named < 0 ? named + 2 : named;
  const int64_t named_block = dequantize.attributes.integer_or("block_size", 0);
  // How far the scales move for each block and each column.
  size_t block = format.depth;
  size_t block_stride = 0;
  size_t column_stride = 0;
  if (scale_tensor->size() != 1) {
    Shape wanted{static_cast<int64_t>(format.columns)};
    column_stride = 1;
    if (named_block > 0) {
      block = std::min<size_t>(named_block, format.depth);
      wanted.insert(depth_axis, ceil_div(format.depth, block));
      block_stride = product.transposed ? 1 : format.columns;
      column_stride = product.transposed ? wanted[1] : 1;
    }
    const int64_t wanted_axis = named_block > 0 ? depth_axis : 1 - depth_axis;
    if (axis != wanted_axis || scale_tensor->shape() != wanted) return false;
  }
  format.element = bits_of(dtype) == 8 ? Element::byte : Element::nibble;
  format.block = CompressedFormat::block_within(block, format.depth);
  if (format.block == 0) return false;

  const unsigned mask = (1u << bits_of(dtype)) - 1;
  source.flip = is_signed_integer(dtype) ? (mask + 1) / 2 : 0;
  const auto zero = [&](size_t index) -> uint8_t {
    return ((has_zeros ? static_cast<unsigned>(zeros->bytes()[index]) : 0) & mask) ^ source.flip;
  };
  for (size_t index = 0; index < scale_tensor->size(); ++index) {
    format.has_zeros = format.has_zeros || zero(index) != 1 << (format.bits() - 1);
  }
  const Tensor scales = cast_tensor(*scale_tensor, DType::float32);
  const auto scale = [&, values = scales.data<float>()](size_t row, size_t column) {
    const size_t index = row / block * block_stride + column * column_stride;
    return BlockScale{values[index], zero(index)};
  };
  source.scale = scale;
  replace_product(editor, node, format, source,
                  {graph.peek(dequantize.inputs[0]), scale_tensor, zeros, block}, product.bias);
  return true;
}

}  // namespace

bool compress_weights(Editor& editor, const Node& node) {
  const bool n_bits = node.op == "com.microsoft:MatMulNBits";
  if ((!n_bits && node.op != "MatMul" && node.op != "Gemm") || node.schema == nullptr ||
      !editor.registry().has(kCompressedMatMul) || !computes_in_float(editor, node)) {
    return false;
  }
  if (n_bits) return compress_n_bits(editor, node);
  const Node* dequantize = editor.producer(node.inputs[1], "DequantizeLinear");
  const Tensor* weights = dequantize ? editor.graph().peek(dequantize->inputs[0]) : nullptr;
  if (weights == nullptr || weights->size() == 0) return false;
  const auto product = as_plain_product(editor, node, weights->shape());
  if (!product) return false;
  const size_t depth = weights->shape()[product->transposed ? 1 : 0];
  const size_t columns = weights->shape()[product->transposed ? 0 : 1];
  CompressedFormat format{.depth = depth, .columns = columns};
  const WeightSource source{weights->bytes(), 8 * size_of(weights->dtype()),
                            product->transposed ? 1 : columns, product->transposed ? depth : 1};
  return compress_dequantized(editor, node, *dequantize, *product, format, source);
}

}  // namespace onnxrun
