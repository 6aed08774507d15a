// CDist, which skl2onnx writes for nearest neighbours and Gaussian processes, and Inverse.

#include <cmath>

#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/resample.hpp"
#include "runtime/base/interruption.hpp"

namespace onnxrun {
namespace {

/// |a - b|^2 is |a|^2 + |b|^2 - 2ab, which rounding can leave just under 0.
Lowering::Outputs distances(Lowering& op) {
  const bool root = op.attributes.choice("metric", {"sqeuclidean", "euclidean"}) == 1;
  const ValueId a = op.input(0);
  const ValueId b = op.graph.transpose(op.input(1), {1, 0});
  ValueId y = op.apply("MatMul", a, op.times(b, -2, op.dtype(0)));
  y = op.plus(y, op.with_list("ReduceSumSquare", a, {1}));
  y = op.apply("Relu", op.plus(y, op.with_list("ReduceSumSquare", b, {0})));
  return {root ? op.apply("Sqrt", y) : y};
}

/// Gauss-Jordan elimination with partial pivoting, which turns the n rows [A | I] into [I | A^-1].
/// A singular matrix gives infinities and NaNs.
void eliminate(double* rows, size_t n) {
  const size_t width = 2 * n;
  for (size_t k = 0; k < n; ++k) {
    check_interruption();
    double* pivot = rows + k * width;
    double* best = pivot;
    for (double* row = pivot; row < rows + n * width; row += width) {
      if (std::abs(row[k]) > std::abs(best[k])) best = row;
    }
    if (best != pivot) std::swap_ranges(pivot, pivot + width, best);
    const double divisor = pivot[k];
    for (size_t j = k; j < width; ++j) pivot[j] /= divisor;
    for (size_t i = 0; i < n; ++i) {
      double* row = rows + i * width;
      const int32_t sources[] = {static_cast<int32_t>(i), static_cast<int32_t>(k)};
      const double weights[] = {1, -row[k]};
      if (i != k) blend_rows(rows + k, {2, 1, sources, weights, width - k, width}, 1, row + k);
    }
  }
}

Kernel inverse(Prepare& op) {
  if (op.dtype(0) != DType::float64) return computed_in(op, DType::float64);
  const Shape& shape = op.shape(0);
  require(shape.size() >= 2 && shape.back() == shape[shape.size() - 2],
          "the input must be square matrices, not {}", shape);
  op.output(0, DType::float64, shape);
  return [n = static_cast<size_t>(shape.back())](Run& run) {
    auto* rows = run.scratch<double>(2 * n * n);
    for (size_t first = 0; first < run.size(0); first += n * n) {
      for (size_t i = 0; i < n; ++i) {
        double* unit = std::copy_n(run.in<double>(0) + first + i * n, n, rows + 2 * i * n);
        std::fill_n(unit, n, 0);
        unit[i] = 1;
      }
      eliminate(rows, n);
      for (size_t i = 0; i < n; ++i) {
        std::copy_n(rows + (2 * i + 1) * n, n, run.out<double>(0) + first + i * n);
      }
    }
  };
}

constexpr OpRow kRows[] = {
    lowered<distances>("com.microsoft:CDist", "Add MatMul Mul ReduceSumSquare Relu Sqrt Transpose"),
    {"com.microsoft:Inverse", {1}, inverse, kLikeInput},
};

}  // namespace

std::span<const OpRow> contrib_matrix_ops() { return selected<kRows>(); }

}  // namespace onnxrun
