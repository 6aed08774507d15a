// Rotary position embedding, as ONNX and as com.microsoft define it.

#include "ops/families/attention/rotary.hpp"

#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

template <class T>
Kernel rotary_embedding_in(Prepare& op) {
  enum : size_t { kX, kCos, kSin, kPositions };
  const Attributes& attributes = op.attributes();
  const Heads x = Heads::of(op.shape(kX), attributes.integer_or("num_heads", 0));
  const int64_t given = attributes.integer("rotary_embedding_dim");
  const int64_t rotated = given == 0 ? x.depth : given;
  const RotaryTables tables(op, kCos, x.depth, rotated, attributes.integer("interleaved") != 0);
  const Shape& table = op.shape(kCos);
  require(table.back() == rotated / 2 && table.size() == (op.has_input(kPositions) ? 2 : 3),
          "the tables must be [{},{}], not {}",
          op.has_input(kPositions) ? "positions" : "batch,sequence", rotated / 2, table);
  const Shape strides = broadcast_strides(
      op.has_input(kPositions) ? op.shape(kPositions) : table.slice(0, 2), {x.batch, x.positions});

  op.output(0, op.dtype(kX), op.shape(kX));
  op.allow_in_place(0, kX);
  return [=](Run& run) {
    const int64_t* positions = run.in<int64_t>(kPositions);
    tables.apply(run, x, run.in<T>(kX), x.strides, run.out<T>(0), [&](int64_t b, int64_t token) {
      const int64_t index = b * strides[0] + token * strides[1];
      return positions ? positions[index] : index;
    });
  };
}

// There is so little arithmetic that separate conversions would take most of the time.
Kernel rotary_embedding(Prepare& op) {
  const bool interleaved = op.attributes().integer("interleaved") != 0;
  if (op.dtype(0) == DType::float16 && Rotation::takes_float16(interleaved)) {
    return rotary_embedding_in<uint16_t>(op);
  }
  return widened<rotary_embedding_in<float>>(op);
}

Kernel contrib_rotary_embedding(Prepare& op) {
  enum : size_t { kX, kIds, kTable };
  const Attributes& attributes = op.attributes();
  require(op.rank(kTable) == 2 && op.shape(kTable)[1] > 0, "cos_cache must be a table, not {}",
          op.shape(kTable));
  const int64_t given = attributes.integer_or("rotary_embedding_dim", 0);
  int64_t heads = attributes.integer_or("num_heads", 0);
  if (heads == 0 && op.rank(kX) == 3) heads = op.shape(kX)[2] / (2 * op.shape(kTable)[1]);
  const Heads x = Heads::of(op.shape(kX), heads);
  const RotaryTables tables(op, kTable, x.depth, given == 0 ? x.depth : given,
                            attributes.integer_or("interleaved", 0) != 0);
  // A lone position is that of the first token.
  const bool consecutive = op.size(kIds) == 1;
  require(consecutive || op.shape(kIds) == Shape{x.batch, x.positions},
          "position_ids must be [1] or [{},{}], not {}", x.batch, x.positions, op.shape(kIds));
  op.output(0, op.dtype(kX), op.shape(kX));
  op.allow_in_place(0, kX);
  return [=](Run& run) {
    const int64_t* ids = run.in<int64_t>(kIds);
    tables.apply(run, x, run.in<float>(kX), x.strides, run.out<float>(0),
                 [&](int64_t b, int64_t token) {
                   return consecutive ? ids[0] + token : ids[b * x.positions + token];
                 });
  };
}

constexpr OpRow kRows[] = {
    {"RotaryEmbedding", {23}, rotary_embedding, kLikeInput},
    {"com.microsoft:RotaryEmbedding", {1}, widened<contrib_rotary_embedding>, kLikeInput},
};

}  // namespace

RotaryTables::RotaryTables(const Prepare& op, size_t cos_input, int64_t depth, int64_t rotated,
                           bool interleaved)
    : cos_input_(cos_input), rotation_{depth, rotated / 2, interleaved} {
  const Shape& table = op.shape(cos_input);
  require(table.size() >= 2 && table == op.shape(cos_input + 1),
          "the cosines {} and the sines {} must be tables of one shape", table,
          op.shape(cos_input + 1));
  require(rotated >= 0 && rotated % 2 == 0 && rotated <= depth,
          "cannot rotate {} of a head's {} elements in pairs", rotated, depth);
  rows_ = table.elements(0, table.size() - 1);
  row_length_ = table.back();
  require(row_length_ >= rotation_.pairs, "the tables {} are too narrow for {} pairs", table,
          rotation_.pairs);
}

template <class T>
void RotaryTables::apply(Run& run, const Heads& heads, const T* x, const HeadStrides& y_strides,
                         T* y, FunctionRef<int64_t(int64_t, int64_t)> position) const {
  const T* cos = run.in<T>(cos_input_);
  const T* sin = run.in<T>(cos_input_ + 1);
  if (heads.heads == 0 || heads.depth == 0) return;
  const auto rotate_tokens = [&](size_t first, size_t last, size_t) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t b = i / heads.positions;
      const int64_t token = i % heads.positions;
      const int64_t row = position(b, token);
      require(row >= 0 && row < rows_, "position {} is outside the {} rows of the rotary tables",
              row, rows_);
      rotation_(heads.heads, x + heads.strides.at(b, 0, token), heads.strides.head,
                cos + row * row_length_, sin + row * row_length_, y + y_strides.at(b, 0, token),
                y_strides.head);
    }
  };
  run.pool().for_ranges(heads.batch * heads.positions, heads.heads * (4 + 0.1 * heads.depth),
                        rotate_tokens);
}
template void RotaryTables::apply(Run&, const Heads&, const float*, const HeadStrides&, float*,
                                  FunctionRef<int64_t(int64_t, int64_t)>) const;

std::span<const OpRow> rotary_ops() { return selected<kRows>(); }

}  // namespace onnxrun
