#pragma once

// Products of floats and weights that stay in 4 or 8 bits. A few rows read the weights as they
// are, at the speed of memory. Many rows expand a part at a time for the float tile.

#include <cstddef>
#include <cstdint>
#include <span>

#include "onnxrun/dtype.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// The layout of a [depth, columns] matrix: panels of panel_width() columns, each a series of
/// blocks. A block holds a scale for each column, their zero points unless all are midway, and then
/// its rows. Each column has a 32-bit word for four rows of bytes, or for eight rows of nibbles,
/// with rows j and j + 4 in byte j. The depth is padded to a multiple of chunk().
struct CompressedFormat {
  enum class Element : uint8_t { nibble, byte };
  static constexpr size_t kLeastBlock = 16;
  static constexpr size_t kMostBlock = 128;

  Element element = Element::nibble;
  size_t depth = 0;
  size_t columns = 0;
  /// The rows in a block: a power of two in [kLeastBlock, kMostBlock]. The last may have fewer.
  size_t block = kMostBlock;
  bool has_zeros = false;
  /// float32, or a 16-bit float that holds every scale exactly.
  DType scale_type = DType::float32;

  /// The largest block that never straddles two of a model's; 0 if there is none.
  static size_t block_within(size_t block, size_t depth);

  size_t bits() const { return element == Element::nibble ? 4 : 8; }
  size_t chunk() const { return block < 32 ? block : 32; }
  size_t padded_depth() const { return round_up(depth, chunk()); }
  size_t scale_bytes() const { return scale_type == DType::float32 ? 4 : 2; }
  /// For each column: the bytes before a block's rows, and those of all its blocks.
  size_t header_bytes() const { return scale_bytes() + (has_zeros ? 1 : 0); }
  size_t column_bytes() const {
    return ceil_div(depth, block) * header_bytes() + padded_depth() * bits() / 8;
  }
  size_t bytes() const;
};

/// For quantised weights of so many bits, with a scale for each `block` of their depth.
CompressedFormat block_format(size_t bits, size_t depth, size_t columns, size_t block,
                              bool has_zeros);

/// A quantised weight q stands for (q - zero) * scale.
struct BlockScale {
  float scale = 1;
  uint8_t zero = 0;
};

/// Weights in a stream of bits that may be unaligned. Strides count elements.
struct WeightSource {
  const std::byte* data = nullptr;
  /// 2, 3, 4 or 8 for each element.
  size_t bits = 8;
  size_t depth_stride = 0;
  size_t column_stride = 0;
  /// The sign bit of signed values, which is flipped to make them unsigned.
  uint8_t flip = 0;
  /// Of the block that starts at a row. The zero point is of the unsigned values.
  FunctionRef<BlockScale(size_t row, size_t column)> scale = {};
  /// Told of every few megabytes of `data` that will not be read again.
  FunctionRef<void(std::span<const std::byte>)> done_with = {};
};

/// Up to 8 bits of a stream in which the lowest bit comes first.
inline unsigned bit_field(const std::byte* stream, uint64_t first, size_t bits) {
  const auto low = static_cast<unsigned>(stream[first / 8]);
  const auto high = static_cast<unsigned>(stream[(first + bits - 1) / 8]);
  return (low | high << 8) >> first % 8 & ((1U << bits) - 1);
}

/// Writes format.bytes().
void pack(const CompressedFormat& format, const WeightSource& source, std::byte* target);

/// C = A x B + bias. A and C are dense.
struct CompressedProduct {
  size_t rows = 0;
  const float* a = nullptr;
  CompressedFormat format;
  const std::byte* b = nullptr;
  float* c = nullptr;
  /// One value for each column, or null.
  const float* bias = nullptr;
  /// Whether A may be rounded to 8 bits, with a scale for each 32 neighbours.
  bool coarse = false;
  /// If set, a nibble stands for this one of 16 values, times its scale.
  const float* levels = nullptr;
};
void multiply(const CompressedProduct& product, Workspace& workspace);

}  // namespace onnxrun
