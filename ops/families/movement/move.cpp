#include "ops/families/movement/move.hpp"

#include <algorithm>

#include "ops/common/arguments.hpp"
#include "ops/common/axes.hpp"

namespace onnxrun {
namespace {

// The same move in the fewest loops.
Move merged(const Move& move) {
  Move result = {move.shape, {}, {}, move.offset};
  for (size_t loop = 0; loop < move.counts.size(); ++loop) {
    const int64_t count = move.counts[loop];
    if (count == 1) continue;
    if (!result.counts.empty() && result.strides.back() == count * move.strides[loop]) {
      result.counts.back() *= count;
      result.strides.back() = move.strides[loop];
    } else {
      result.counts.push_back(count);
      result.strides.push_back(move.strides[loop]);
    }
  }
  return result;
}

}  // namespace

Move Move::transposing(const Shape& from, const Shape& order) {
  const Shape shape = permuted(from, order);
  return {shape, shape, permuted(strides_of(from), order)};
}

std::optional<Move> Move::through(std::span<const int64_t> offsets, int64_t run) {
  if (offsets.empty()) return std::nullopt;
  Move move = {{}, {run}, {1}, offsets[0] * run};
  const int64_t size = std::ssize(offsets);
  // Each loop steps over `pitch` offsets, which the loops inside it have accounted for.
  for (int64_t pitch = 1; pitch < size;) {
    const int64_t step = offsets[pitch] - offsets[0];
    int64_t count = 2;
    while (count * pitch < size && offsets[count * pitch] == offsets[0] + count * step) ++count;
    if (size % (count * pitch) != 0 || move.counts.size() + 1 == kMaxRank) return std::nullopt;
    for (int64_t first = 0; first < size; first += count * pitch) {
      for (int64_t i = 1; i < count; ++i) {
        if (offsets[first + i * pitch] != offsets[first] + i * step) return std::nullopt;
      }
    }
    move.counts.insert(0, count);
    move.strides.insert(0, step * run);
    pitch *= count;
  }
  return move;
}

// A position in this move's result is a number with a digit for each loop. Each loop of `next` is
// cut into pieces that count in one digit, which is right as long as no digit ever carries.
std::optional<Move> Move::then(const Move& next) const {
  if (next.shape.elements() == 0) return reshaping(next.shape);
  const Move first = merged(*this);
  const Move second = merged(next);
  const Shape places = strides_of(first.counts);
  Move both = {next.shape, {}, {}, offset + offset_of(next.offset, first.counts, first.strides)};
  Shape lowest = places;
  for (size_t digit = 0; digit < places.size(); ++digit) {
    lowest[digit] = next.offset / places[digit] % first.counts[digit];
  }
  Shape highest = lowest;

  for (size_t loop = second.counts.size(); loop-- > 0;) {
    int64_t stride = second.strides[loop];
    for (int64_t left = second.counts[loop]; left > 1;) {
      if (both.counts.size() == kMaxRank) return std::nullopt;
      int64_t count = left;
      int64_t source_stride = 0;
      if (stride != 0) {
        size_t digit = 0;
        while (places[digit] > std::abs(stride)) ++digit;
        const int64_t step = stride / places[digit];
        count = std::min(left, ceil_div(first.counts[digit], std::abs(step)));
        if (stride % places[digit] != 0 || left % count != 0) return std::nullopt;
        (step > 0 ? highest : lowest)[digit] += (count - 1) * step;
        if (lowest[digit] < 0 || highest[digit] >= first.counts[digit]) return std::nullopt;
        source_stride = step * first.strides[digit];
      }
      both.counts.insert(0, count);
      both.strides.insert(0, source_stride);
      left /= count;
      stride *= count;
    }
  }
  return both;
}

Kernel copy_output(Prepare& op, const Shape& shape, const StridedCopy& copy) {
  if (copy.is_contiguous()) {
    op.view(0, 0, shape, copy.source_offset());
    return {};
  }
  op.output(0, op.dtype(0), shape);
  return [copy](Run& run) { copy(run.in(0), run.out(0), run.pool()); };
}

Kernel move_output(Prepare& op, const Move& move) {
  if (move.strides.size() == 1 && move.strides[0] == 1 && move.counts[0] > 0) {
    op.view(0, 0, move.shape, move.offset);
    return {};
  }
  return copy_output(op, move.shape,
                     StridedCopy::to_dense(op.dtype(0), move.counts, move.strides, move.offset));
}

Kernel prepare_move(Prepare& op) {
  const Move move = mover_of(op.node())(op);
  if (!op.attributes().has("hollow")) return move_output(op, move);
  op.hollow(0, 0, move.shape);
  return {};
}

void infer_move(const Infer& op) {
  for (size_t input = 1; input < op.input_count(); ++input) {
    if (!op.has_list(input)) return;
  }
  const Move move = mover_of(op.node())(op);
  op.output(0, move.shape);
  const int64_t count = count_of(move.shape);
  if (!op.has_elements(0) || !is_known(count) || count > kMaxRank) return;
  const Shape source = op.list(0);
  Shape list;
  for (int64_t i = 0; i < count; ++i) {
    list.push_back(source[move.offset + offset_of(i, move.counts, move.strides)]);
  }
  op.elements(list);
}

Mover mover_of(const Node& node) {
  const Implementation& implementation = node.row->implementation;
  if (implementation.prepare != prepare_move) return nullptr;
  return *static_cast<const Mover*>(implementation.detail);
}

}  // namespace onnxrun
