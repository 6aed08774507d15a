// Products in which each row picks its own matrices, as in a mixture of experts.

#include "ops/families/linear/grouped_matmul.hpp"

#include <numeric>
#include <vector>

#include "ops/common/operator.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/linear/batched_product.hpp"

namespace onnxrun {
namespace {

// The rows that pick a group are gathered, so that its matrix is read once.
template <class T>
void multiply_gathered(Run& run, const std::vector<int64_t>& groups, GroupProduct product,
                       Tensor& y) {
  const int64_t depth = run.shape(0)[1];
  const int64_t picks = y.shape()[1];
  const int64_t columns = y.shape()[2];
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t pick) { return groups[pick]; });
  for (size_t first = 0, last = 0; first < order.size(); first = last) {
    const int64_t group = groups[order[first]];
    while (last < order.size() && groups[order[last]] == group) ++last;
    const auto rows = static_cast<int64_t>(last - first);
    Tensor a(y.dtype(), {rows, depth});
    Tensor c(y.dtype(), {rows, columns});
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(run.in<T>(0) + order[first + row] / picks * depth, depth,
                  a.data<T>().data() + row * depth);
    }
    product(group, a, c);
    const T* bias = run.has_input(3) ? run.in<T>(3) + group * columns : nullptr;
    const T* from = c.data<T>().data();
    for (int64_t row = 0; row < rows; ++row, from += columns) {
      T* to = y.data<T>().data() + order[first + row] * columns;
      for (int64_t j = 0; j < columns; ++j) to[j] = bias ? from[j] + bias[j] : from[j];
    }
  }
}

void infer_grouped(const Infer& op) {
  Shape matrices = op.shape(1);
  require(matrices.size() == 3, "the weights {} must have rank 3", matrices);
  if (op.attributes().integer("transB") != 0) std::swap(matrices[1], matrices[2]);
  declare_grouped(op, matrices);
}

Kernel grouped_matmul(Prepare& op) {
  infer_grouped(op);
  return [transposed = op.attributes().integer("transB") != 0](Run& run) {
    const Shape matrix = run.shape(1).slice(1);
    multiply_groups(run, [&](int64_t group, const Tensor& a, Tensor& c) {
      const BatchedProduct product(a.dtype(), a.shape(), matrix, transposed);
      product(a.bytes(), run.in(1) + group * matrix.elements() * size_of(a.dtype()), c.bytes(),
              run.scratch(product.scratch_bytes(run.pool().threads())), run.pool());
    });
  };
}

constexpr OpRow kRows[] = {{"GroupedMatMul", {29}, widened<grouped_matmul>, {infer_grouped}}};

}  // namespace

void declare_grouped(const Infer& op, const Shape& matrices) {
  const Shape& x = op.shape(0);
  const Shape& picks = op.shape(2);
  require(x.size() == 2 && may_equal(x[1], matrices[1]), "cannot multiply {} by the matrices in {}",
          x, matrices);
  require(picks.size() == 2 && may_equal(picks[0], x[0]),
          "group_indices {} does not have a row for each of {}", picks, x);
  const Shape bias{matrices[0], matrices[2]};
  require(!op.has_input(3) || may_equal(op.shape(3), bias), "the bias must be {}", bias);
  op.output(0, op.dtype(0), {x[0], picks[1], bias[1]});
}

void multiply_groups(Run& run, GroupProduct product) {
  const std::vector<int64_t> groups = to_integers(run.input(2));
  const int64_t count = run.shape(1)[0];
  for (const int64_t group : groups) {
    require(group >= 0 && group < count, "there is no group {} among {}", group, count);
  }
  dispatch<float, double>(
      run.dtype(0), [&]<class T>(T) { multiply_gathered<T>(run, groups, product, run.output(0)); });
}

std::span<const OpRow> grouped_matmul_ops() { return selected<kRows>(); }

}  // namespace onnxrun
