// Lays out weights for compressed_gemm.cpp.

#include <algorithm>
#include <bit>
#include <cstring>

#include "ops/kernels/gemm/gemm.hpp"
#include "ops/kernels/program/conversion.hpp"
#include "ops/kernels/quantized/compressed_gemm.hpp"

namespace onnxrun {
namespace {

/// Gives each of four nibbles a byte.
uint32_t spread(uint32_t nibbles) {
  const uint32_t halves = (nibbles | nibbles << 8) & 0x00ff00ff;
  return (halves | halves << 4) & 0x0f0f0f0f;
}

/// Rows [first, last) of columns [column, column + count), for a block that is `width` wide.
struct Part {
  size_t first;
  size_t last;
  size_t column;
  size_t count;
  size_t width;
};

void copy_bytes(const WeightSource& source, const Part& part, std::byte* target) {
  const size_t stride = source.column_stride;
  const std::byte flip{source.flip};
  for (size_t row = part.first; row < part.last; ++row) {
    const std::byte* from = source.data + row * source.depth_stride + part.column * stride;
    std::byte* words = target + (row - part.first) / 4 * 4 * part.width + row % 4;
    for (size_t i = 0, count = part.count; i < count; ++i) words[4 * i] = from[i * stride] ^ flip;
  }
}

void copy_nibbles(const WeightSource& source, const Part& part, uint32_t* target) {
  const size_t bits = std::min<size_t>(source.bits, 4);
  const bool in_words = source.bits == 4 && source.depth_stride == 1;
  for (size_t row = part.first; row < part.last; row += 8, target += part.width) {
    const size_t rows = std::min<size_t>(8, part.last - row);
    for (size_t i = 0; i < part.count; ++i) {
      uint64_t bit =
          (uint64_t{row} * source.depth_stride + uint64_t{part.column + i} * source.column_stride) *
          source.bits;
      uint32_t word = 0;
      if (in_words && rows == 8 && bit % 8 == 0) {
        std::memcpy(&word, source.data + bit / 8, sizeof word);
      } else {
        for (size_t j = 0; j < rows; ++j, bit += source.depth_stride * source.bits) {
          word |= bit_field(source.data, bit, bits) << 4 * j;
        }
      }
      word ^= source.flip * 0x11111111u;
      target[i] = spread(word & 0xffff) | spread(word >> 16) << 4;
    }
  }
}

// Packs the block of the matrix that starts at this row and column.
void pack_block(const CompressedFormat& format, const WeightSource& source, size_t row,
                size_t column, std::byte* target) {
  const size_t width = panel_width();
  const size_t count = std::min(width, format.columns - column);
  target += column * format.column_bytes() +
            width * (row / format.block * format.header_bytes() + row * format.bits() / 8);
  float scales[kMaxPanelWidth];
  for (size_t i = 0; i < count; ++i) {
    const BlockScale block = source.scale(row, column + i);
    scales[i] = block.scale;
    if (format.has_zeros) target[width * format.scale_bytes() + i] = std::byte{block.zero};
  }
  cast_elements(DType::float32, scales, format.scale_type, target, count);
  target += width * format.header_bytes();
  const Part part{row, std::min(format.depth, row + format.block), column, count, width};
  if (format.bits() == 4) copy_nibbles(source, part, reinterpret_cast<uint32_t*>(target));
  if (format.bits() == 8) copy_bytes(source, part, target);
}

}  // namespace

size_t CompressedFormat::block_within(size_t block, size_t depth) {
  if (block >= depth) return kMostBlock;
  const size_t ours = std::min(size_t{1} << std::countr_zero(block), kMostBlock);
  return ours >= kLeastBlock ? ours : 0;
}

CompressedFormat block_format(size_t bits, size_t depth, size_t columns, size_t block,
                              bool has_zeros) {
  using Element = CompressedFormat::Element;
  return {bits == 8 ? Element::byte : Element::nibble, depth, columns,
          CompressedFormat::block_within(block, depth), has_zeros || bits < 4};
}

size_t CompressedFormat::bytes() const { return round_up(columns, panel_width()) * column_bytes(); }

void pack(const CompressedFormat& format, const WeightSource& source, std::byte* target) {
  constexpr size_t kPieceBytes = size_t{4} << 20;
  std::memset(target, 0, format.bytes());
  // The source is read from start to end, a band of rows or of columns at a time.
  const bool by_rows = source.depth_stride > source.column_stride;
  const size_t lines = by_rows ? format.depth : format.columns;
  const size_t length = by_rows ? format.columns : format.depth;
  const size_t line_bits = std::max(source.depth_stride, source.column_stride) * source.bits;
  size_t reported = 0;
  for (size_t line = 0; line < lines; line += by_rows ? format.block : panel_width()) {
    const size_t done = uint64_t{line} * line_bits / 8;
    if (source.done_with && done - reported >= kPieceBytes) {
      source.done_with({source.data + reported, done - reported});
      reported = done;
    }
    for (size_t along = 0; along < length; along += by_rows ? panel_width() : format.block) {
      pack_block(format, source, by_rows ? line : along, by_rows ? along : line, target);
    }
  }
}

}  // namespace onnxrun
