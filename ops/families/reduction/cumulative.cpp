// Running totals along an axis.

#include <cmath>
#include <limits>
#include <utility>

#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

struct Sum {
  static constexpr double kCost = 0.3;
  template <class T>
  static constexpr T kStart = 0;
  static auto fold(auto total, auto x) { return total + x; }
};

struct Product {
  static constexpr double kCost = 0.3;
  template <class T>
  static constexpr T kStart = 1;
  static auto fold(auto total, auto x) { return total * x; }
};

// Kept in double, since in float a total stops growing after a few million equal terms.
struct LogSumExp {
  static constexpr double kCost = 15;
  template <class T>
  static constexpr double kStart = -std::numeric_limits<double>::infinity();
  static double fold(double total, double x) {
    if (total == x && std::isinf(x)) return x;
    return std::max(total, x) + std::log1p(std::exp(-std::abs(total - x)));
  }
};

struct Scan {
  int64_t length;
  // From one step to the next; negative for a reversed scan.
  int64_t stride;
  bool exclusive;
};

// Runs kCount scans whose starts are `gap` apart side by side, which hides the latency of each.
template <class Rule, int kCount, class T>
void scan_together(const T* x, T* y, Scan scan, int64_t gap) {
  std::array<std::remove_const_t<decltype(Rule::template kStart<T>)>, kCount> totals;
  totals.fill(Rule::template kStart<T>);
  const auto store = [&] {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) y[i * gap] = static_cast<T>(totals[i]);
    y += scan.stride;
  };
  if (scan.exclusive) store();
  for (int64_t left = scan.length - (scan.exclusive ? 1 : 0); left > 0; --left, x += scan.stride) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) totals[i] = Rule::fold(totals[i], x[i * gap]);
    store();
  }
}

constexpr int64_t kBlock = 8;

// Runs adjacent scans, a multiple of kBlock, a step at a time. The compiler makes vectors of
// blocks.
template <class Rule, class T>
void scan_adjacent(const T* x, T* y, Scan scan, int64_t count) {
  std::fill_n(y, count, Rule::template kStart<T>);
  const T* before = y;
  if (scan.exclusive) y += scan.stride;
  for (int64_t left = scan.length - (scan.exclusive ? 1 : 0); left > 0; --left) {
    for (int64_t first = 0; first < count; first += kBlock) {
      std::array<T, kBlock> totals;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlock; ++i) totals[i] = Rule::fold(before[first + i], x[first + i]);
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlock; ++i) y[first + i] = totals[i];
    }
    before = std::exchange(y, y + scan.stride);
    x += scan.stride;
  }
}

// Does the scans [first, last) of the outer * inner that there are.
template <class Rule, class T>
void scan_range(const T* x, T* y, const AroundAxis& shape, Scan scan, int64_t first, int64_t last) {
  constexpr int kFew = 4;
  const int64_t start = scan.stride < 0 ? (shape.length - 1) * shape.inner : 0;
  while (first < last) {
    const int64_t column = first % shape.inner;
    const int64_t at = (first - column) * shape.length + column + start;
    if constexpr (Rule::kCost < 1) {
      const int64_t adjacent = std::min(shape.inner - column, last - first);
      if (adjacent >= kBlock) {
        scan_adjacent<Rule>(x + at, y + at, scan, adjacent / kBlock * kBlock);
        first += adjacent / kBlock * kBlock;
        continue;
      }
      if ((shape.inner == 1 ? last - first : adjacent) >= kFew) {
        scan_together<Rule, kFew>(x + at, y + at, scan, shape.inner == 1 ? shape.length : 1);
        first += kFew;
        continue;
      }
    }
    scan_together<Rule, 1>(x + at, y + at, scan, 0);
    ++first;
  }
}

template <class Rule, class... Types>
Kernel accumulate(Prepare& op, int64_t axis) {
  const AroundAxis shape(op.shape(0), resolve_axis(axis, op.rank(0)));
  const bool reverse = op.attributes().integer_or("reverse", 0) != 0;
  const Scan scan = {shape.length, reverse ? -shape.inner : shape.inner,
                     op.attributes().integer_or("exclusive", 0) != 0};
  op.output(0, op.dtype(0), op.shape(0));
  // Unsigned integers wrap as signed ones do.
  DType dtype = op.dtype(0);
  if (is_integer(dtype)) dtype = size_of(dtype) == 4 ? DType::int32 : DType::int64;
  return dispatch<Types...>(dtype, [&]<class T>(T) -> Kernel {
    return [shape, scan](Run& run) {
      run.pool().for_ranges(shape.outer * shape.inner, shape.length * Rule::kCost,
                            [&](int64_t first, int64_t last, size_t) {
                              scan_range<Rule>(run.in<T>(0), run.out<T>(0), shape, scan, first,
                                               last);
                            });
    };
  });
}

template <class Rule>
Kernel cumulative(Prepare& op) {
  return accumulate<Rule, float, double, int32_t, int64_t>(op, to_integer(op.read(1)));
}

Kernel log_cum_sum_exp(Prepare& op) {
  return accumulate<LogSumExp, float, double>(op, op.attributes().integer("axis"));
}

constexpr OpRow kRows[] = {
    {"CumSum", {11, 14}, widened<cumulative<Sum>>, kComputesLikeInput},
    {"CumProd", {26}, widened<cumulative<Product>>, kComputesLikeInput},
    {"LogCumSumExp", {29}, widened<log_cum_sum_exp>, kComputesLikeInput},
};

}  // namespace

std::span<const OpRow> cumulative_ops() { return selected<kRows>(); }

}  // namespace onnxrun
