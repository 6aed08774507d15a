// Operators that copy a different stretch of each row or sequence.

#include <utility>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/indexing/take.hpp"
#include "ops/kernels/copy/plane_copy.hpp"
#include "ops/kernels/copy/runs.hpp"

namespace onnxrun {
namespace {

Kernel trilu(Prepare& op) {
  const Shape& shape = op.shape(0);
  require(shape.size() >= 2, "the input must have rank 2 or more, but has shape {}", shape);
  const DType dtype = op.dtype(0);
  op.output(0, dtype, shape);
  op.allow_in_place(0, 0);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const bool upper = op.attributes().integer("upper") != 0;
  return [dtype, rows, columns, upper](Run& run) {
    const int64_t k = std::clamp(run.has_input(1) ? to_integer(run.input(1)) : 0, -rows, columns);
    const auto width = static_cast<int64_t>(size_of(dtype));
    const int64_t row_bytes = columns * width;
    // The bytes of a row that become zero: where they start, and how many they are.
    const auto blank = [=](int64_t row) {
      const int64_t cut = std::clamp<int64_t>(row + k + (upper ? 0 : 1), 0, columns) * width;
      return upper ? std::pair<int64_t, int64_t>(0, cut) : std::pair(cut, row_bytes - cut);
    };
    const auto do_rows = [&](int64_t first, int64_t last, size_t) {
      for (; first < last; ++first) {
        const auto [start, bytes] = blank(first % rows);
        const int64_t kept = first * row_bytes + (upper ? bytes : 0);
        copy_elements(dtype, run.in(0) + kept, run.out(0) + kept, (row_bytes - bytes) / width);
        clear_run(dtype, run.out(0) + first * row_bytes + start, bytes);
      }
    };
    // Narrow matrices are copied whole, and then a row is cleared in all of them at once.
    static constexpr std::array<std::byte, 256> kZeros{};
    const int64_t matrix_bytes = rows * row_bytes;
    const auto do_matrices = [&](int64_t first, int64_t last, size_t) {
      std::byte* y = run.out(0) + first * matrix_bytes;
      copy_elements(dtype, run.in(0) + first * matrix_bytes, y, (last - first) * rows * columns);
      for (int64_t row = 0; row < rows; ++row) {
        const auto [start, bytes] = blank(row);
        const Plane plane = {{1, 0, 0}, {last - first, 0, matrix_bytes}, bytes};
        if (bytes > 0)
          choose_plane_copy(dtype, plane)(plane, kZeros.data(), y + row * row_bytes + start);
      }
    };
    const size_t matrices = run.size(0) / (rows * columns);
    if (dtype != DType::string && row_bytes <= kZeros.size() && matrices > 1) {
      run.pool().for_ranges(matrices, rows * run_cost(2 * row_bytes), do_matrices);
    } else {
      run.pool().for_ranges(matrices * rows, 5 + run_cost(row_bytes), do_rows);
    }
  };
}

Kernel reverse_sequence(Prepare& op) {
  const Shape& shape = op.shape(0);
  const int64_t time = op.attributes().integer("time_axis");
  const int64_t batch = op.attributes().integer("batch_axis");
  require(shape.size() >= 2, "the input must have rank 2 or more, but has shape {}", shape);
  require((time == 0 || time == 1) && batch == 1 - time,
          "time_axis and batch_axis must be 0 and 1 in either order, not {} and {}", time, batch);
  require(op.shape(1) == Shape{shape[batch]},
          "sequence_lens of shape {} does not fit a batch of {}", op.shape(1), shape[batch]);
  op.output(0, op.dtype(0), shape);

  const int64_t steps = shape[time];
  const int64_t step = time == 0 ? shape[1] : 1;
  const int64_t next_sequence = time == 0 ? 1 : steps;
  const AroundAxis x({shape.elements(0, 2), shape.elements(2)}, 0);
  return [x, steps, step, next_sequence](Run& run) {
    const std::span sources(run.scratch<int64_t>(x.length), x.length);
    int64_t start = 0;
    for (const int64_t length : run.input(1).data<int64_t>()) {
      require(length >= 0 && length <= steps, "a sequence of {} steps cannot have length {}", steps,
              length);
      for (int64_t at = 0; at < steps; ++at) {
        sources[start + at * step] = start + (at < length ? length - 1 - at : at) * step;
      }
      start += next_sequence;
    }
    take(run, x, sources, run.output(0));
  };
}

Kernel tensor_scatter(Prepare& op) {
  const Shape& shape = op.shape(0);
  const size_t axis = resolve_axis(op.attributes().integer("axis"), shape.size());
  require(axis > 0, "axis must not be the batch axis");
  const AroundAxis cache(shape, axis);
  Shape expected = shape;
  if (op.rank(1) == shape.size()) expected[axis] = std::min(op.shape(1)[axis], cache.length);
  require(op.shape(1) == expected, "an update of shape {} does not fit a cache of shape {}",
          op.shape(1), shape);
  require(!op.has_input(2) || op.shape(2) == Shape{shape[0]},
          "write_indices must have one entry for each of {} samples", shape[0]);
  const DType dtype = op.dtype(0);
  op.output(0, dtype, shape);
  op.allow_in_place(0, 0);
  const bool circular = op.attributes().choice("mode", {"linear", "circular"}) == 1;
  return [cache, dtype, circular, length = expected[axis]](Run& run) {
    copy_elements(dtype, run.in(0), run.out(0), run.size(0));
    const size_t step = cache.inner * size_of(dtype);
    const int64_t per_sample = cache.outer / run.shape(0)[0];
    for (int64_t outer = 0; outer < cache.outer; ++outer) {
      int64_t at = run.has_input(2) ? run.in<int64_t>(2)[outer / per_sample] : 0;
      if (circular) at = (at % cache.length + cache.length) % cache.length;
      require(circular || (at >= 0 && at <= cache.length - length),
              "{} positions from {} on do not fit a cache of {}", length, at, cache.length);
      const std::byte* update = run.in(1) + outer * length * step;
      std::byte* y = run.out(0) + outer * cache.length * step;
      const int64_t fitting = std::min(length, cache.length - at);
      copy_elements(dtype, update, y + at * step, fitting * cache.inner);
      copy_elements(dtype, update + fitting * step, y, (length - fitting) * cache.inner);
    }
  };
}

constexpr OpRow kRows[] = {
    {"Trilu", {14}, trilu, kLikeInput},
    {"ReverseSequence", {10, 28}, reverse_sequence, kLikeInput},
    {"TensorScatter", {24}, tensor_scatter, kLikeInput},
};

}  // namespace

std::span<const OpRow> row_ops() { return selected<kRows>(); }

}  // namespace onnxrun
