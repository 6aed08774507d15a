// Finding, or reading, wherever a condition holds.

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/indexing/take.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {
namespace {

// Gives room for so many positions.
using Room = FunctionRef<int64_t*(int64_t count)>;

template <class Test>
int64_t count_where(int64_t count, const Test& passes) {
  // A loop of a fixed length is vectorised, and a block's count fits a byte.
  constexpr int64_t kBlock = 128;
  int64_t total = 0;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    uint8_t in_block = 0;
    for (int64_t j = 0; j < kBlock; ++j) in_block += passes(i + j) ? 1 : 0;
    total += in_block;
  }
  for (; i < count; ++i) total += passes(i) ? 1 : 0;
  return total;
}

// Lists the positions in [0, count) that pass.
template <class Test>
std::span<const int64_t> positions_where(Run& run, int64_t count, Room room, const Test& passes) {
  // Room for every position is eight times an input of bytes, so a long input is counted first.
  constexpr int64_t kMostUncounted = 1 << 20;
  int64_t* positions = nullptr;
  const bool counted = count > kMostUncounted;
  if (counted) {
    positions = room(count_where(count, passes));
    while (count > 0 && !passes(count - 1)) --count;
  } else {
    positions = run.scratch<int64_t>(count);
  }
  int64_t found = 0;
  // Every position is written, and only some are kept, since a branch would be mispredicted.
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    positions[found] = i;
    found += passes(i) ? 1 : 0;
  }
  int64_t* const list = counted ? positions : room(found);
  copy_elements(DType::int64, positions, list, found);
  return {list, list + found};
}

// The flat positions of an input's elements that are not zero, false or empty.
std::span<const int64_t> nonzero_positions(Run& run, size_t input, Room room) {
  const DType dtype = run.dtype(input);
  return dispatch_width(dtype, [&]<class T>(const T&) {
    const T* x = run.in<T>(input);
    if constexpr (std::is_integral_v<T>) {
      // Without their sign bits, both zeros of a float are 0.
      T mask = is_float(dtype) ? T(~T{0}) >> 1 : ~T{0};
      if (dtype == DType::complex64) mask = static_cast<T>(0x7fffffff7fffffff);
      return positions_where(run, run.size(input), room,
                             [=](int64_t i) { return (x[i] & mask) != 0; });
    } else {
      return positions_where(run, run.size(input), room, [x](int64_t i) {
        if constexpr (std::is_same_v<T, std::string>) {
          return !x[i].empty();
        } else {
          return (x[i][0] | x[i][1]) << 1 != 0;
        }
      });
    }
  });
}

std::span<const int64_t> nonzero_positions(Run& run, size_t input) {
  return nonzero_positions(run, input, [&](int64_t count) { return run.scratch<int64_t>(count); });
}

void compress(Run& run) {
  require(run.rank(1) == 1, "the condition must have rank 1, but has shape {}", run.shape(1));
  const bool flat = !run.attributes().has("axis");
  Shape shape = flat ? Shape{run.shape(0).elements()} : run.shape(0);
  const size_t axis = resolve_axis(run.attributes().integer_or("axis", 0), shape.size());
  const AroundAxis x(shape, axis);
  // A condition that is longer than the axis selects nothing beyond it.
  const std::span<const int64_t> chosen = nonzero_positions(run, 1);
  const std::span positions(chosen.begin(), std::ranges::lower_bound(chosen, x.length));
  shape[axis] = std::ssize(positions);
  take(run, x, positions, run.allocate(0, run.dtype(0), shape));
}

void non_zero(Run& run) {
  const Shape& shape = run.shape(0);
  int64_t* y = nullptr;
  int64_t* rest = nullptr;
  const int64_t count = std::ssize(nonzero_positions(run, 0, [&](int64_t found) {
    y = run.allocate(0, DType::int64, {std::ssize(shape), found}).data<int64_t>().data();
    return rest = shape.empty() ? run.scratch<int64_t>(1) : y + (shape.size() - 1) * found;
  }));
  // Each axis takes its coordinate out of the positions in the last row, and leaves the rest to the
  // next. They ascend, so a division is needed only where the coordinate changes.
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    int64_t* const row = y + axis * count;
    const auto stride = static_cast<uint64_t>(shape.elements(axis + 1));
    uint64_t coordinate = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (rest[i] - coordinate * stride >= stride) coordinate = rest[i] / stride;
      row[i] = static_cast<int64_t>(coordinate);
      rest[i] -= static_cast<int64_t>(coordinate * stride);
    }
  }
}

void infer_non_zero(const Infer& op) {
  op.output(0, {op.has_rank(0) ? std::ssize(op.shape(0)) : kUnknown, kUnknown});
}

constexpr OpRow kRows[] = {
    {"Compress", {9, 11, 28}, compress, {shaped<taken_shape>}},
    {"NonZero", {9, 13}, non_zero, {.shape = infer_non_zero, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> nonzero_ops() { return selected<kRows>(); }

}  // namespace onnxrun
