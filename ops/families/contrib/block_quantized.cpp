// MatMulNBits and GatherBlockQuantized. A pass packs the former's weights where they are constant
// and of the usual kind; this is for all the rest.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/quantized/quantize.hpp"

namespace onnxrun {
namespace {

Kernel mat_mul_n_bits(Prepare& op) {
  enum : size_t { kA, kB, kScales, kZeros, kGroups, kBias };
  const Attributes& attributes = op.attributes();
  const int64_t depth = attributes.integer("K");
  const int64_t columns = attributes.integer("N");
  const int64_t block = attributes.integer("block_size");
  const int64_t bits = attributes.integer("bits");
  require(attributes.integer("weight_prepacked") == 0, "the weights are packed for a GPU");
  require(depth >= 0 && columns >= 0 && block > 0 && bits >= 1 && bits <= 8,
          "K {}, N {}, block_size {} or bits {} is out of range", depth, columns, block, bits);
  Composite graph(op);
  const auto real = [&](ValueId value) { return graph.cast(value, DType::float32); };
  const auto by_column = [&](size_t input) {
    return graph.add("Reshape", {graph.input(input), graph.integers({columns, -1})});
  };
  const auto unpacked = [&](size_t input, int64_t count) {
    return real(graph.add("Unpack", {by_column(input), graph.scalar(count, DType::int64)},
                          {{"bits", bits}}));
  };

  ValueId y = kNoValue;
  if (op.size(kB) == 0) {
    // A projection that is left out.
    Shape shape = op.shape(kA);
    require(!shape.empty() && shape.back() == depth, "A has shape {}, but K is {}", shape, depth);
    shape.back() = columns;
    y = graph.add("Expand", {graph.scalar(0, DType::float32), graph.integers(shape)});
  } else {
    const int64_t blocks = depth / block + (depth % block != 0 ? 1 : 0);
    const int64_t padded = Shape{blocks, block}.elements();
    require(op.size(kB) * 8 == Shape{columns, padded, bits}.elements() &&
                op.size(kScales) == columns * blocks,
            "B of shape {} and scales of shape {} do not hold {} columns of {} blocks",
            op.shape(kB), op.shape(kScales), columns, blocks);
    const auto first_rows = [&](ValueId value) { return graph.slice(value, -1, 0, depth); };
    std::vector<int64_t> block_of(depth);
    for (int64_t row = 0; row < depth; ++row) block_of[row] = row / block;
    const ValueId groups =
        op.has_input(kGroups) ? first_rows(graph.input(kGroups)) : graph.integers(block_of);
    const auto by_row = [&](ValueId value) {
      return graph.add("Gather", {value, groups}, {{"axis", 1}});
    };
    ValueId zeros = graph.scalar(1 << (bits - 1), DType::float32);
    if (op.has_input(kZeros)) {
      const bool packed = op.dtype(kZeros) == DType::uint8;
      zeros = by_row(packed ? unpacked(kZeros, blocks) : real(by_column(kZeros)));
    }
    const ValueId steps = graph.add("Sub", {first_rows(unpacked(kB, padded)), zeros});
    const ValueId weights = graph.add("Mul", {steps, by_row(real(by_column(kScales)))});
    y = graph.add("MatMul", {real(graph.input(kA)), graph.add("Transpose", {weights})});
  }
  if (op.has_input(kBias)) y = graph.add("Add", {y, real(graph.input(kBias))});
  return graph.finish({graph.cast(y, op.dtype(kA))});
}

enum GatherInput : size_t { kTable, kIndices, kTableScales, kTableZeros };

/// An embedding as the quantiser writes it: rows of nibbles, in whole blocks with float32 scales.
Kernel look_up_nibbles(Prepare& op, int64_t rows, int64_t width, int64_t block) {
  const int64_t blocks = width / block;
  const int64_t zero_bytes = ceil_div(blocks, 2);
  require(!op.has_input(kTableZeros) || op.shape(kTableZeros) == Shape{rows, zero_bytes},
          "the zero points must have shape {}", Shape{rows, zero_bytes});
  Shape shape = op.shape(kIndices);
  shape.push_back(width);
  op.output(0, DType::float32, shape);
  return [=](Run& run) {
    auto* room =
        run.scratch<int64_t>(run.size(kIndices) + ceil_div<size_t>(width, sizeof(int64_t)));
    auto* quants = reinterpret_cast<uint8_t*>(room + run.size(kIndices));
    const std::span indices(input_as(run, kIndices, 0, run.size(kIndices), room),
                            run.size(kIndices));
    const auto* zeros = run.in<uint8_t>(kTableZeros);
    float* y = run.out<float>(0);
    for (const int64_t index : indices) {
      if (index < -rows || index >= rows) {
        y = std::fill_n(y, width, 0.0F);
        continue;
      }
      const int64_t row = index < 0 ? index + rows : index;
      const float* scales = run.in<float>(kTableScales) + row * blocks;
      unpack_nibbles(run.in<uint8_t>(kTable) + row * width / 2, quants, width / 2);
      for (int64_t b = 0; b < blocks; ++b, y += block) {
        const int zero = zeros != nullptr ? zeros[row * zero_bytes + b / 2] >> (b % 2 * 4) & 15 : 8;
        dequantize(quants + b * block, y, block, {scales[b], zero});
      }
    }
  };
}

/// Gathers quantised values, scales and zero points alike, and then dequantises what it got.
Kernel gather_block_quantized(Prepare& op) {
  const Attributes& attributes = op.attributes();
  Shape shape = op.shape(kTable);
  const size_t gathered = resolve_axis(attributes.integer("gather_axis"), shape.size());
  const size_t blocked = resolve_axis(attributes.integer("quantize_axis"), shape.size());
  const bool is_bytes = op.dtype(kTable) == DType::uint8;
  const int64_t bits = is_bytes ? attributes.integer("bits") : 8;
  require(bits == 2 || bits == 4 || bits == 8, "bits is {}, but must be 2, 4 or 8", bits);
  require(bits == 8 || gathered + 1 < shape.size(), "cannot gather along the packed axis");
  shape.back() *= 8 / bits;
  int64_t block = attributes.integer("block_size");
  require(block >= 0, "block_size is {}, but must not be negative", block);
  if (block == 0 || block > shape[blocked]) block = std::max<int64_t>(shape[blocked], 1);
  Shape blocks = shape;
  blocks[blocked] = ceil_div(shape[blocked], block);
  require(op.rank(kTableScales) == shape.size() && broadcasts_to(op.shape(kTableScales), blocks),
          "the scales have shape {}, but need {}", op.shape(kTableScales), blocks);

  if (bits == 4 && shape.size() == 2 && blocked == 1 && shape[1] % block == 0 &&
      op.shape(kTableScales) == blocks && op.dtype(kTableScales) == DType::float32) {
    return look_up_nibbles(op, shape[0], shape[1], block);
  }
  Composite graph(op);
  const auto number = [&](int64_t value) { return graph.scalar(value, DType::int64); };
  // An index that is out of range gives zeros.
  const int64_t length = shape[gathered];
  const ValueId given = graph.cast(graph.input(kIndices), DType::int64);
  const ValueId clipped = graph.add("Clip", {given, number(-length), number(length - 1)});
  const ValueId indices = graph.add("Mod", {clipped, number(length)});
  const ValueId parameters =
      gathered == blocked ? graph.add("Div", {indices, number(block)}) : indices;
  const auto gather = [&](ValueId value, ValueId at) {
    return graph.add("Gather", {value, at}, {{"axis", static_cast<int64_t>(gathered)}});
  };
  const auto unpacked = [&](ValueId value, int64_t count) {
    return bits == 8 ? value : graph.add("Unpack", {value, number(count)}, {{"bits", bits}});
  };

  ValueId scales = graph.input(kTableScales);
  if (op.shape(kTableScales) != blocks)
    scales = graph.add("Expand", {scales, graph.integers(blocks)});
  scales = gather(scales, parameters);
  ValueId zeros = kNoValue;
  if (op.has_input(kTableZeros)) {
    zeros = unpacked(gather(graph.input(kTableZeros), parameters), blocks.back());
  } else if (is_bytes) {
    zeros = graph.add("Expand",
                      {graph.scalar(1 << (bits - 1), DType::uint8), graph.add("Shape", {scales})});
  }
  const ValueId quants = unpacked(gather(graph.input(kTable), indices), shape.back());
  // Counted from the end, the axes after the gathered one keep their numbers. Gathering along the
  // blocks leaves a scale for each element.
  const auto rank = static_cast<int64_t>(shape.size());
  const int64_t axis = gathered == blocked ? 0 : blocked < gathered ? blocked : blocked - rank;
  const ValueId y = graph.add("DequantizeLinear", {quants, scales, zeros},
                              {{"axis", axis}, {"block_size", gathered == blocked ? 1 : block}});
  Shape spread = op.shape(kIndices);
  spread.append(Shape::filled(rank - 1 - gathered, 1));
  const ValueId valid = graph.reshape(graph.add("Equal", {given, clipped}), spread);
  return graph.finish({graph.add("Where", {valid, y, graph.scalar(0, op.dtype(kTableScales))})});
}

void infer_n_bits(const Infer& op) {
  if (!op.has_rank(0) || op.rank(0) == 0) return;
  Shape shape = op.shape(0);
  shape.back() = op.attributes().integer("N");
  op.output(0, shape);
}

void infer_gathered(const Infer& op) {
  Shape table = op.shape(kTable);
  const size_t axis = resolve_axis(op.attributes().integer("gather_axis"), table.size());
  const int64_t bits = op.dtype(kTable) == DType::uint8 ? op.attributes().integer("bits") : 8;
  if (bits <= 0 || op.dtype(kTable) == DType::undefined) return;
  table.back() = computed(std::multiplies(), table.back(), 8 / bits);
  Shape shape = table.slice(0, axis);
  shape.append(op.shape(kIndices));
  shape.append(table.slice(axis + 1));
  op.output(0, shape);
}

constexpr OpRow kRows[] = {
    {"com.microsoft:MatMulNBits",
     {1},
     mat_mul_n_bits,
     {.shape = infer_n_bits, .any_rank = true},
     "Add Expand Gather MatMul Mul Reshape Slice Sub Transpose Unpack onnxrun:CompressedMatMul"},
    {"com.microsoft:GatherBlockQuantized",
     {1},
     gather_block_quantized,
     {infer_gathered},
     "Clip DequantizeLinear Div Equal Expand Gather Mod Reshape Shape Unpack Where"},
};

}  // namespace

std::span<const OpRow> block_quantized_ops() { return selected<kRows>(); }

}  // namespace onnxrun
