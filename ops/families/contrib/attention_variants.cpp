// Qwen's multimodal rotary embedding, and the block-sparse attention of Phi-3-small.

#include <cmath>

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/contrib/by_token.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

/// A token has three positions: time, height and width. Each pair of a head follows one of them.
Outputs multimodal_rotary_embedding(Lowering& op) {
  enum : size_t { kX, kPositions, kCos, kSin };
  Builder& graph = op.graph;
  const std::span<const int64_t> sections = op.attributes.integers("mrope_section");
  require(op.rank(kCos) == 2 && op.rank(kPositions) == 3 && op.shape(kPositions)[0] == 3,
          "position_ids must be [3,batch,sequence], and cos_cache a table");
  const auto fits = [&](int64_t section) { return section >= 0 && section <= op.shape(kCos)[1]; };
  require(sections.size() == 3 && std::ranges::all_of(sections, fits),
          "mrope_section must have 3 entries that share out a row of cos_cache");
  const int64_t pairs = std::max<int64_t>(sections[0] + sections[1] + sections[2], 1);
  const bool alternate = op.attributes.integer_or("mrope_layout", 0) != 0;
  std::vector<int64_t> streams(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    streams[i] = alternate ? (i / 3 < sections[i % 3] ? i % 3 : 0)
                           : (i >= sections[0] ? 1 : 0) + (i >= sections[0] + sections[1] ? 1 : 0);
  }
  const ValueId by_token = graph.transpose(op.input(kPositions), {1, 2, 0});
  const ValueId rows = op.along(2, "Gather", by_token, graph.integers(streams));
  const auto look_up = [&](size_t table) {
    const ValueId flat = op.apply("GatherElements", op.input(table), op.along(2, "Flatten", rows));
    const float scale = op.attributes.real_or("scale", 1);
    return op.times(op.shaped_like(flat, rows), scale, op.dtype(kX));
  };
  int64_t heads = op.attributes.integer_or("num_heads", 0);
  if (heads == 0 && op.rank(kX) == 3) heads = op.shape(kX)[2] / (2 * pairs);
  return {graph.add("RotaryEmbedding", {op.input(kX), look_up(kCos), look_up(kSin)},
                    {{"num_heads", heads},
                     {"rotary_embedding_dim", 2 * pairs},
                     {"interleaved", op.attributes.integer_or("interleaved", 0)}})};
}

enum SparseInput : size_t { kRowStarts = 5, kColumns, kTotal, kLengths, kCos, kSin };

/// [batch, layouts, queries, keys]: 0 in the blocks that a layout lists, and -infinity elsewhere.
Tensor sparse_bias(Lowering& op) {
  const Shape& starts_shape = op.shape(kRowStarts);
  require(op.rank(0) == 3 && starts_shape.size() == 2 && op.rank(kColumns) == 2 &&
              starts_shape[0] > 0 && op.shape(kColumns)[0] == starts_shape[0],
          "the query must have rank 3, and the block indices a row for each layout");
  const int64_t block = op.attributes.integer("sparse_block_size");
  const int64_t queries = op.shape(0)[1];
  const int64_t total = to_integer(op.read(kTotal));
  require(block > 0 && block <= INT32_MAX && total <= (starts_shape[1] - 1) * block,
          "{} blocks of {} do not cover {} tokens", starts_shape[1] - 1, block, total);
  const auto starts = op.read(kRowStarts).data<int32_t>();
  const auto columns = op.read(kColumns).data<int32_t>();
  const auto lengths = op.read(kLengths).data<int32_t>();
  const int64_t listed = op.shape(kColumns)[1];

  Tensor bias(DType::float32, {std::ssize(lengths), starts_shape[0], queries, total});
  std::ranges::fill(bias.data<float>(), -INFINITY);
  float* row = bias.data<float>().data();
  for (const int32_t length : lengths) {
    const int64_t past = total == queries ? 0 : length - queries;
    require(past >= 0 && past + queries <= total, "key_total_sequence_lengths has {}", length);
    for (int64_t i = 0; i < starts_shape[0] * queries; ++i, row += total) {
      const int64_t layout = i / queries;
      const int32_t* span = &starts[layout * starts_shape[1] + (past + i % queries) / block];
      require(span[0] >= 0 && span[1] <= listed, "block_row_indices is out of range");
      for (int64_t j = span[0]; j < span[1]; ++j) {
        const int64_t first = columns[layout * listed + j] * block;
        if (first >= 0 && first < total)
          std::fill_n(row + first, std::min(block, total - first), 0);
      }
    }
  }
  return bias;
}

Outputs sparse_attention(Lowering& op) {
  Tensor layouts = sparse_bias(op);
  // The heads take the layouts in turn.
  const int64_t rounds = op.attributes.integer("num_heads") / layouts.shape()[1];
  const ValueId bias =
      op.with_list("Tile", op.graph.constant(std::move(layouts)), {1, rounds, 1, 1});
  const ValueId last = op.apply("Sub", op.input(kLengths), op.graph.scalar(1, DType::int32));
  return op.graph.add_many(
      3, "com.microsoft:GroupQueryAttention",
      {op.input(0), op.input(1), op.input(2), op.input(3), op.input(4), last, op.input(kTotal),
       op.input(kCos), op.input(kSin), kNoValue, op.narrowed(bias)},
      op.attributes_without("sparse_block_size"));
}

constexpr auto kSizes = Lowering::Needs::sizes;

constexpr OpRow kRows[] = {
    lowered<multimodal_rotary_embedding, kSizes>(
        "com.microsoft:MRotaryEmbedding",
        "Flatten Gather GatherElements Mul Reshape RotaryEmbedding Shape Transpose", kLikeInput),
    lowered<sparse_attention, kSizes>("com.microsoft:SparseAttention",
                                      "Sub Tile com.microsoft:GroupQueryAttention", kByToken),
};

}  // namespace

std::span<const OpRow> contrib_attention_variant_ops() { return selected<kRows>(); }

}  // namespace onnxrun
