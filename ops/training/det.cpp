#include <cmath>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families.hpp"
#include "ops/kernels/resample.hpp"

namespace onnxrun {
namespace {

/// Gaussian elimination with partial pivoting, which destroys `a`.
double determinant(double* a, size_t n) {
  // The exponent is kept apart when it grows, so that only the result can overflow.
  double product = 1;
  int64_t exponent = 0;
  for (size_t k = 0; k < n; ++k) {
    double* top = a + k * n;
    double* best = top;
    for (double* row = top + n; row < a + n * n; row += n) {
      best = std::abs(row[k]) > std::abs(best[k]) || std::isnan(row[k]) ? row : best;
    }
    if (best[k] == 0) return 0;
    if (best != top) std::swap_ranges(top + k, top + n, best + k);
    product *= best == top ? top[k] : -top[k];
    if (std::abs(product) > 0x1p64 || std::abs(product) < 0x1p-64) {
      int shift = 0;
      product = std::frexp(product, &shift);
      exponent += shift;
    }
    for (size_t i = k + 1; i < n; ++i) {
      double* row = a + i * n;
      const double factor = row[k] / top[k];
      // Vectors pay even though they also work on the columns that are done with.
      if (n - k > 8 + n / 8) {
        const int32_t rows[] = {static_cast<int32_t>(k), static_cast<int32_t>(i)};
        const double weights[] = {-factor, 1};
        blend_rows(a, {2, 1, rows, weights, n}, 1, row);
      } else {
        for (size_t j = k + 1; j < n; ++j) row[j] -= factor * top[j];
      }
    }
  }
  return exponent == 0 ? product : std::scalbln(product, exponent);
}

Kernel det(Prepare& op) {
  const Shape& shape = op.shape(0);
  require(shape.size() >= 2 && shape.back() == shape[shape.size() - 2],
          "the input must hold square matrices, but has shape {}", shape);
  op.output(0, op.dtype(0), shape.slice(0, shape.size() - 2));
  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [n = static_cast<size_t>(shape.back())](Run& run) {
      const size_t each = round_up(n * n, kAlignment);
      auto* scratch = run.scratch<double>(each * run.pool().threads());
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
    {"Det", {11, 22}, widened<det>},
};

}  // namespace

std::span<const OpRow> det_ops() { return selected<kRows>(); }

}  // namespace onnxrun
