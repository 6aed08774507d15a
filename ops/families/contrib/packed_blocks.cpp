#include "ops/families/contrib/packed_blocks.hpp"

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/grouped_matmul.hpp"
#include "ops/kernels/quantized/compressed_gemm.hpp"

namespace onnxrun {
namespace {

void pack_blocks(Run& run) {
  enum : size_t { kQuantized, kScales, kZeros };
  const int64_t bits = run.attributes().integer("bits");
  const Shape& shape = run.shape(kScales);
  require((bits >= 2 && bits <= 4) || bits == 8, "weights cannot have {} bits", bits);
  require((shape.size() == 2 || shape.size() == 3) && shape.elements() > 0,
          "the scales must be [experts,rows] or [experts,rows,blocks], not {}", shape);
  const int64_t rows = shape[1];
  const int64_t blocks = shape.elements(2);
  const int64_t row_bytes = run.size(kQuantized) / (shape[0] * rows);
  const int64_t depth = row_bytes * 8 / bits;
  const int64_t named = run.attributes().integer_or("block", 0);
  const int64_t block = named > 0 && blocks > 1 ? std::min(named, depth) : depth / blocks;
  const bool has_zeros = run.has_input(kZeros);
  require(block > 0 && ceil_div(depth, block) == blocks &&
              run.size(kQuantized) == shape[0] * rows * row_bytes &&
              depth * bits == row_bytes * 8 && CompressedFormat::block_within(block, depth) > 0,
          "weights of shape {} and scales of shape {} do not make blocks of 16 or more",
          run.shape(kQuantized), shape);
  const CompressedFormat format = block_format(bits, depth, rows, block, has_zeros);
  const int64_t zero_bytes = ceil_div(shape.back() * bits, 8);
  require(!has_zeros || run.size(kZeros) == shape.elements() / shape.back() * zero_bytes,
          "the zero points do not suit scales of shape {}", shape);

  Tensor& packed = run.allocate(0, DType::uint8, {shape[0], static_cast<int64_t>(format.bytes())});
  for (int64_t matrix = 0; matrix < shape[0]; ++matrix) {
    const auto scale = [&](size_t first, size_t row) {
      const int64_t index = (matrix * rows + row) * blocks + first / block;
      const uint64_t bit = index / shape.back() * zero_bytes * 8 + index % shape.back() * bits;
      const unsigned zero = has_zeros ? bit_field(run.in(kZeros), bit, bits) : 1U << (bits - 1);
      return BlockScale{run.in<float>(kScales)[index], static_cast<uint8_t>(zero)};
    };
    const WeightSource source{run.in(kQuantized) + matrix * rows * row_bytes,
                              static_cast<size_t>(bits),
                              1,
                              format.depth,
                              0,
                              scale};
    pack(format, source, packed.bytes() + matrix * format.bytes());
  }
  if (run.has_output(1))
    run.set(1, Tensor::of<int64_t>({bits, depth, rows, block, has_zeros}, {5}));
}

Kernel packed_grouped_matmul(Prepare& op) {
  enum : size_t { kX, kPacked, kPicks, kBias, kFormat };
  const std::span<const int64_t> list = op.read(kFormat).data<int64_t>();
  const CompressedFormat format = block_format(list[0], list[1], list[2], list[3], list[4] != 0);
  declare_grouped(op, {op.shape(kPacked)[0], list[1], list[2]});
  return [format, coarse = op.attributes().integer("coarse") != 0](Run& run) {
    multiply_groups(run, [&](int64_t group, const Tensor& a, Tensor& c) {
      multiply(CompressedProduct{.rows = static_cast<size_t>(a.shape()[0]),
                                 .a = a.data<float>().data(),
                                 .format = format,
                                 .b = run.in(kPacked) + group * format.bytes(),
                                 .c = c.data<float>().data(),
                                 .coarse = coarse},
               run.workspace());
    });
  };
}

constexpr OpRow kRows[] = {
    {kPackBlocks, {1}, pack_blocks},
    {kPackedGroupedMatMul, {1}, packed_grouped_matmul},
};

}  // namespace

std::span<const OpRow> packed_block_ops() { return selected<kRows>(); }

}  // namespace onnxrun
