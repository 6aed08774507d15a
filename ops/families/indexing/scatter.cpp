// Writing at given indices.

#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/indexing/locator.hpp"
#include "ops/kernels/copy/indexed_copy.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

enum class Merge : uint8_t { none, add, mul, max, min, mean };

Merge merge_of(const Prepare& op) {
  if (!op.attributes().has("reduction")) return Merge::none;
  return static_cast<Merge>(
      op.attributes().choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

// Whether the loops only go forwards, and so never come to a place twice.
bool ascends(const Move& move) {
  int64_t extent = 1;
  for (size_t loop = move.counts.size(); loop-- > 0;) {
    if (move.strides[loop] < extent) return false;
    extent += (move.counts[loop] - 1) * move.strides[loop];
  }
  return true;
}

Kernel replace(Prepare& op, const Locator& locator) {
  const DType dtype = op.dtype(0);
  if (const std::optional<Move> move = locator.as_move(op); move && ascends(*move)) {
    const StridedCopy copy(dtype, move->counts, strides_of(move->counts), move->strides, 0,
                           move->offset);
    return [copy](Run& run) { copy(run.in(2), run.out(0), run.pool()); };
  }
  const size_t bytes = locator.run() * size_of(dtype);
  return [locator, bytes, copy = choose_scatter(dtype, bytes)](Run& run) {
    locator.for_batches(run.in(1), 0, locator.count(), [&](int64_t first, auto offsets) {
      copy(run.in(2) + first * bytes, run.out(0), offsets, bytes);
    });
  };
}

// Folds each update into its place in `totals`, first to last.
template <class T, class Total, class Fold>
void fold_updates(Run& run, const Locator& locator, Total* totals, const Fold& fold) {
  locator.for_batches(run.in(1), 0, locator.count(), [&](int64_t first, auto offsets) {
    const int64_t length = locator.run();
    const T* update = run.in<T>(2) + first * length;
    for (const int64_t offset : offsets) {
      Total* total = totals + offset * length;
      int64_t i = 0;
      if constexpr (std::is_same_v<Total, float>) {
        // The compiler makes vectors of whole blocks.
        for (std::array<T, 8> block; i + std::ssize(block) <= length;
             i += block.size(), update += block.size()) {
          for (size_t j = 0; j < block.size(); ++j) block[j] = fold(total[i + j], update[j]);
          std::ranges::copy(block, total + i);
        }
      }
      for (; i < length; ++i) total[i] = fold(total[i], *update++);
    }
  });
}

template <class T>
void average_updates(Run& run, const Locator& locator) {
  // Wide enough that no sum overflows.
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128, long double>;
  struct Total {
    Sum sum;
    int64_t count;
  };
  T* y = run.out<T>(0);
  auto* totals = run.scratch<Total>(run.size(0));
  for (size_t i = 0; i < run.size(0); ++i) totals[i] = {y[i], 1};
  fold_updates<T>(run, locator, totals, [](const Total& total, T x) {
    return Total{total.sum + x, total.count + 1};
  });
  for (size_t i = 0; i < run.size(0); ++i) {
    auto [sum, count] = totals[i];
    if (std::is_integral_v<T> && sum < 0) sum -= count - 1;  // Integers round down.
    y[i] = static_cast<T>(sum / count);
  }
}

template <class T>
void merge_updates(Run& run, const Locator& locator, Merge merge) {
  const auto fold = [&](const auto& how) { fold_updates<T>(run, locator, run.out<T>(0), how); };
  switch (merge) {
    case Merge::add: return fold([](T a, T b) { return a + b; });
    case Merge::mul: return fold([](T a, T b) { return a * b; });
    case Merge::max: return fold([](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
    case Merge::min: return fold([](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
    default: return average_updates<T>(run, locator);
  }
}

Kernel scatter(Prepare& op, const Locator& locator) {
  require(op.shape(2) == locator.shape(), "updates must have shape {}, not {}", locator.shape(),
          op.shape(2));
  const DType dtype = op.dtype(0);
  const Merge merge = merge_of(op);
  require(merge != Merge::mean || dtype != DType::boolean, "booleans have no mean");
  Kernel update;
  if (merge == Merge::none) {
    update = replace(op, locator);
  } else if (size_of(dtype) < 4 || dtype == DType::uint32) {
    return widen(op, Widen::numbers);
  } else {
    const auto apply = dispatch<float, double, int32_t, int64_t, uint64_t>(
        dtype, []<class T>(T) { return &merge_updates<T>; });
    update = [locator, merge, apply](Run& run) { apply(run, locator, merge); };
  }
  op.output(0, dtype, op.shape(0));
  op.allow_in_place(0, 0);
  const auto keep = StridedCopy::to_dense(dtype, {op.shape(0).elements()}, {1});
  return [keep, update = std::move(update)](Run& run) {
    if (run.in(0) != run.out(0)) keep(run.in(0), run.out(0), run.pool());
    update(run);
  };
}

Kernel scatter_elements(Prepare& op) {
  const size_t axis = resolve_axis(op.attributes().integer("axis"), op.rank(0));
  return scatter(op, Locator::for_elements(op, axis));
}

Kernel scatter_nd(Prepare& op) { return scatter(op, Locator::for_tuples(op, 0)); }

constexpr OpRow kRows[] = {
    {"Scatter", {9}, scatter_elements, kLikeInput},
    {"ScatterElements", {11, 13, 16, 18, 29}, scatter_elements, kLikeInput},
    {"ScatterND", {11, 13, 16, 18, 29}, scatter_nd, kLikeInput},
};

}  // namespace

std::span<const OpRow> scatter_ops() { return selected<kRows>(); }

}  // namespace onnxrun
