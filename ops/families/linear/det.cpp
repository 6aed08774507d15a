#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/resample.hpp"
#include "runtime/base/interruption.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

/// Columns are eliminated this many at a time, so that the rest is updated once for all of them.
constexpr size_t kPanel = 8;

/// Subtracts the pivot rows [first, last) from the rest of each row below the first, by the factors
/// that the panel's columns hold.
void update_rest(double* a, size_t n, size_t first, size_t last) {
  for (size_t i = first + 1; i < n; ++i) {
    int32_t rows[kPanel + 1] = {static_cast<int32_t>(i)};
    double weights[kPanel + 1] = {1};
    size_t taps = 1;
    for (size_t k = first; k < std::min(i, last); ++k, ++taps) {
      rows[taps] = static_cast<int32_t>(k);
      weights[taps] = -a[i * n + k];
    }
    blend_rows(a + last, {taps, 1, rows, weights, n - last, n}, 1, a + i * n + last);
  }
}

/// Gaussian elimination with partial pivoting, which destroys `a`.
double determinant(double* a, size_t n) {
  // The exponent is kept apart when it grows, so that only the result can overflow.
  double product = 1;
  int64_t exponent = 0;
  InterruptionMeter meter;
  for (size_t k = 0; k < n; ++k) {
    meter.spend((n - k) * (n - k) / kPanel);
    const size_t first = k / kPanel * kPanel;
    const size_t last = std::min(first + kPanel, n);
    double* top = a + k * n;
    double* best = top;
    for (double* row = top + n; row < a + n * n; row += n) {
      best = std::abs(row[k]) > std::abs(best[k]) || std::isnan(row[k]) ? row : best;
    }
    if (best[k] == 0) return 0;
    if (best != top) std::swap_ranges(top + first, top + n, best + first);
    product *= best == top ? top[k] : -top[k];
    if (std::abs(product) > 0x1p64 || std::abs(product) < 0x1p-64) {
      int shift = 0;
      product = std::frexp(product, &shift);
      exponent += shift;
    }
    for (double* row = top + n; row < a + n * n; row += n) {
      const double factor = row[k] /= top[k];
      for (size_t j = k + 1; j < last; ++j) row[j] -= factor * top[j];
    }
    if (k + 1 == last && last < n) update_rest(a, n, first, last);
  }
  return exponent == 0 ? product : std::scalbln(product, exponent);
}

void infer_det(const Infer& op) {
  const Shape& shape = op.shape(0);
  require(shape.size() >= 2 && may_equal(shape.back(), shape[shape.size() - 2]),
          "the input must hold square matrices, but has shape {}", shape);
  op.output(0, op.dtype(0), shape.slice(0, shape.size() - 2));
}

Kernel det(Prepare& op) {
  infer_det(op);
  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [n = static_cast<size_t>(op.shape(0).back())](Run& run) {
      const size_t each = round_up(n * n, kAlignment);
      auto* scratch = run.scratch<double>(checked_product(each, run.pool().threads()));
      const double cost = 10 + n * n * (2 + n / 16.0);
      run.pool().for_ranges(
          run.output(0).size(), cost, [&](size_t first, size_t last, size_t thread) {
            for (size_t i = first; i < last; ++i) {
              std::copy_n(run.in<T>(0) + i * n * n, n * n, scratch + thread * each);
              run.out<T>(0)[i] = static_cast<T>(determinant(scratch + thread * each, n));
            }
          });
    };
  });
}

constexpr OpRow kRows[] = {
    {"Det", {11, 22}, widened<det>, {infer_det}},
};

}  // namespace

std::span<const OpRow> det_ops() { return selected<kRows>(); }

}  // namespace onnxrun
