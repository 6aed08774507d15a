// Where along an axis the greatest or least element is. NaN counts as both.

#include <cmath>
#include <utility>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/copy/runs.hpp"
#include "ops/kernels/reduction/reduction.hpp"
#include "ops/kernels/reduction/search.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

// Folds the extremes, which vectors do well, and then looks for them.
class ExtremeSearch {
 public:
  ExtremeSearch(DType dtype, Fold fold, const AroundAxis& x, bool last)
      : x_(x), last_(last), reduction_(dtype, fold, {x.outer, x.length, x.inner}, 0b010) {}

  // Searches the first input. The positions go to scratch memory if there is no place for them.
  const int64_t* operator()(Run& run, int64_t* positions) const {
    const int64_t count = x_.outer * x_.inner;
    const size_t list_bytes = round_up(checked_product(count, sizeof(int64_t)), kAlignment);
    std::byte* extremes = run.scratch(2 * list_bytes + reduction_.scratch_bytes());
    if (positions == nullptr) positions = reinterpret_cast<int64_t*>(extremes + list_bytes);
    reduction_(run.in(0), extremes, extremes + 2 * list_bytes, run.pool());
    const DType dtype = run.dtype(0);
    const auto search_range = [&](int64_t first, int64_t end, size_t) {
      if (dtype == DType::float32) return search<float>(run, extremes, positions, first, end);
      if (dtype == DType::float64) return search<double>(run, extremes, positions, first, end);
      if (size_of(dtype) == 1) return search<uint8_t>(run, extremes, positions, first, end);
      if (size_of(dtype) == 4) return search<uint32_t>(run, extremes, positions, first, end);
      search<uint64_t>(run, extremes, positions, first, end);
    };
    run.pool().for_ranges(count, 0.5 + 0.05 * x_.length, search_range);
    return positions;
  }

 private:
  template <class T>
  void search(Run& run, const std::byte* extremes, int64_t* positions, int64_t first,
              int64_t end) const {
    const auto* values = reinterpret_cast<const T*>(extremes);
    const T* block = run.in<T>(0) + first / x_.inner * x_.length * x_.inner;
    if constexpr (std::is_same_v<T, float>) {
      if (x_.inner == 1)
        return find_in_rows(block, values + first, positions + first, end - first, x_.length,
                            last_);
    }
    for (int64_t column = first % x_.inner; first < end; column = 0) {
      const int64_t count = std::min(x_.inner - column, end - first);
      search_block(block + column, values + first, positions + first, count);
      first += count;
      block += x_.length * x_.inner;
    }
  }

  template <class T>
  void search_block(const T* x, const T* values, int64_t* positions, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      if (x_.length <= INT32_MAX) {
        return find_in_columns(x, values, positions, count, x_.length, x_.inner, last_);
      }
    }
    const int64_t step = last_ ? -1 : 1;
    for (int64_t column = 0; column < count; ++column) {
      int64_t row = last_ ? x_.length - 1 : 0;
      const T* at = x + row * x_.inner + column;
      for (int64_t left = x_.length; left > 1 && *at != values[column] && !std::isnan(*at);
           --left) {
        row += step;
        at += step * x_.inner;
      }
      positions[column] = row;
    }
  }

  AroundAxis x_;
  bool last_;
  Reduction reduction_;
};

size_t axis_of(const Infer& op) {
  return resolve_axis(op.attributes().integer("axis"), op.rank(0));
}

Shape positions_shape(const Infer& op) {
  Shape shape = op.shape(0);
  shape[axis_of(op)] = 1;
  if (op.attributes().integer("keepdims") == 0) shape.erase(axis_of(op));
  return shape;
}

template <Fold kFold>
Kernel arg_extreme(Prepare& op) {
  if (size_of(op.dtype(0)) == 2) return widen(op, Widen::numbers);
  const Shape shape = positions_shape(op);
  const AroundAxis x(op.shape(0), axis_of(op));
  op.output(0, DType::int64, shape);
  if (shape.elements() == 0) return {};
  require(x.length > 0, "axis {} of {} is empty", axis_of(op), op.shape(0));
  const bool last = op.attributes().integer_or("select_last_index", 0) != 0;
  return [search = ExtremeSearch(op.dtype(0), kFold, x, last)](Run& run) {
    search(run, run.out<int64_t>(0));
  };
}

Kernel hardmax(Prepare& op) {
  AroundAxis x(op.shape(0), axis_of(op));
  if (op.version() < 13) x.length *= std::exchange(x.inner, 1);
  op.output(0, op.dtype(0), op.shape(0));
  op.allow_in_place(0, 0);
  if (op.size(0) == 0) return {};
  return [x, search = ExtremeSearch(op.dtype(0), Fold::max, x, false)](Run& run) {
    const int64_t* position = search(run, nullptr);
    clear_run(run.dtype(0), run.out(0), run.output(0).byte_size());
    dispatch<float, double>(run.dtype(0), [&]<class T>(T) {
      T* y = run.out<T>(0);
      for (int64_t outer = 0; outer < x.outer; ++outer, y += x.length * x.inner) {
        for (int64_t inner = 0; inner < x.inner; ++inner) y[*position++ * x.inner + inner] = 1;
      }
    });
  };
}

constexpr OpRow kRows[] = {
    {"ArgMax", {1, 11, 12, 13}, arg_extreme<Fold::max>, {shaped<positions_shape>, reduced_axes}},
    {"ArgMin", {1, 11, 12, 13}, arg_extreme<Fold::min>, {shaped<positions_shape>, reduced_axes}},
    {"Hardmax", {1, 11, 13}, widened<hardmax>, {like_input, softmax_axes}},
};

}  // namespace

std::span<const OpRow> extreme_ops() { return selected<kRows>(); }

}  // namespace onnxrun
