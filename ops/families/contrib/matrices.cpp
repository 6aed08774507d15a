// CDist, which skl2onnx writes for nearest neighbours and Gaussian processes, and Inverse.

#include <cmath>
#include <utility>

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

/// Gauss-Jordan elimination with partial pivoting. Each column of the inverse takes the place of
/// the one that was just eliminated. A singular matrix gives infinities and NaNs.
void invert(double* matrix, size_t n, size_t* pivots) {
  for (size_t k = 0; k < n; ++k) {
    check_interruption();
    size_t& best = pivots[k] = k;
    for (size_t i = k; i < n; ++i) {
      if (std::abs(matrix[i * n + k]) > std::abs(matrix[best * n + k])) best = i;
    }
    double* pivot = matrix + k * n;
    if (best != k) std::swap_ranges(pivot, pivot + n, matrix + best * n);
    const double divisor = std::exchange(pivot[k], 1);
    for (size_t j = 0; j < n; ++j) pivot[j] /= divisor;
    for (size_t i = 0; i < n; ++i) {
      if (i == k) continue;
      const int32_t sources[] = {static_cast<int32_t>(i), static_cast<int32_t>(k)};
      const double weights[] = {1, -std::exchange(matrix[i * n + k], 0)};
      blend_rows(matrix, {2, 1, sources, weights, n, n}, 1, matrix + i * n);
    }
  }
  // Swapped rows of the matrix are swapped columns of its inverse.
  for (double* row = matrix; row < matrix + n * n; row += n) {
    for (size_t k = n; k-- > 0;) std::swap(row[k], row[pivots[k]]);
  }
}

Kernel inverse(Prepare& op) {
  if (op.dtype(0) != DType::float64) return computed_in(op, DType::float64);
  const Shape& shape = op.shape(0);
  require(shape.size() >= 2 && shape.back() == shape[shape.size() - 2],
          "the input must be square matrices, not {}", shape);
  op.output(0, DType::float64, shape);
  return [n = static_cast<size_t>(shape.back())](Run& run) {
    auto* pivots = run.scratch<size_t>(n);
    for (size_t first = 0; first < run.size(0); first += n * n) {
      std::copy_n(run.in<double>(0) + first, n * n, run.out<double>(0) + first);
      invert(run.out<double>(0) + first, n, pivots);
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
