// The Reduce operators.

#include <cmath>
#include <limits>

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/reduction/reduction.hpp"

namespace onnxrun {
namespace {

// What a node folds, and the shape that this leaves.
struct Reduced {
  explicit Reduced(const Infer& op) {
    const Shape& from = op.shape(0);
    // PyTorch lets a scalar be reduced along axis 0 or -1.
    axes = resolve_axis_set(op.list(1, "axes"), std::max<size_t>(from.size(), 1))
               .slice(0, from.size());
    if (axes.empty() && op.attributes().integer_or("noop_with_empty_axes", 0) == 0) {
      axes = all_axes(from.size());
    }
    mask = axis_mask(axes);
    length = count_of(permuted(from, axes));
    const bool keep = op.attributes().integer("keepdims") != 0;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const bool folded = (mask >> axis & 1) != 0;
      if (keep || !folded) shape.push_back(folded ? 1 : from[axis]);
    }
  }

  // Adds another reduction along the same axes.
  ValueId add(Composite& graph, std::string_view op, ValueId x, int64_t keep) const {
    return graph.add(op, {x, graph.integers(axes)},
                     {{"keepdims", keep}, {"noop_with_empty_axes", 1}});
  }

  Shape axes;
  Shape shape;
  uint32_t mask = 0;
  int64_t length = 1;
};

void infer_reduction(const Infer& op) {
  if (op.is_known(1)) return op.output(0, Reduced(op).shape);
  if (op.attributes().integer("keepdims") != 0) op.output(0, of_rank(op.rank(0)));
}

void apply(Finish finish, Tensor& y) {
  if (y.dtype() == DType::float32) return finish_floats(y.data<float>().data(), y.size(), finish);
  dispatch<double, int64_t, uint64_t>(y.dtype(), [&]<class T>(T) {
    // The mean of no integers is undefined, but must not trap.
    const auto divisor = static_cast<T>(std::max<int64_t>(finish.divisor, std::is_integral_v<T>));
    for (T& value : y.data<T>())
      value = finish.root ? static_cast<T>(std::sqrt(value)) : value / divisor;
  });
}

Kernel reduce_with(Prepare& op, const Reduced& reduced, Fold fold, Finish finish) {
  const DType dtype = op.dtype(0);
  const bool changes_each = fold == Fold::sum_magnitudes || fold == Fold::sum_squares;
  if (reduced.length == 1 && !changes_each) {
    op.view(0, 0, reduced.shape);
    return {};
  }
  if (Kernel kernel = widen(op, Widen::floats)) return kernel;
  op.output(0, dtype, reduced.shape);
  if (reduced.shape.elements() == 0) return {};
  if (dtype == DType::boolean && reduced.length == 0) {
    return [fold](Run& run) { std::ranges::fill(run.output(0).data<bool>(), fold == Fold::min); };
  }
  op.count_flops(static_cast<double>(op.size(0)));
  return [finish, reduction = Reduction(dtype, fold, op.shape(0), reduced.mask)](Run& run) {
    reduction(run.in(0), run.out(0), run.scratch(reduction.scratch_bytes()), run.pool());
    if (finish.divisor != 1 || finish.root) apply(finish, run.output(0));
  };
}

template <Fold kFold>
Kernel reduce(Prepare& op) {
  return reduce_with(op, Reduced(op), kFold, {});
}

// Integers are computed in a type that holds what comes up on the way.
Kernel reduce_mean(Prepare& op) {
  if (op.dtype(0) == DType::int32 || op.dtype(0) == DType::uint32) {
    return computed_in(op, DType::int64);
  }
  const Reduced reduced(op);
  return reduce_with(op, reduced, Fold::sum, {.divisor = reduced.length});
}

Kernel reduce_l2(Prepare& op) {
  if (is_integer(op.dtype(0))) return computed_in(op, DType::float64);
  return reduce_with(op, Reduced(op), Fold::sum_squares, {.root = true});
}

Kernel reduce_log_sum(Prepare& op) {
  if (is_integer(op.dtype(0))) return computed_in(op, DType::float64);
  Composite graph(op);
  const int64_t keep = op.attributes().integer("keepdims");
  return graph.finish(
      {graph.add("Log", {Reduced(op).add(graph, "ReduceSum", graph.input(0), keep)})});
}

Kernel reduce_log_sum_exp(Prepare& op) {
  const DType dtype = op.dtype(0);
  if (is_integer(dtype)) return computed_in(op, DType::float64);
  const Reduced reduced(op);
  Composite graph(op);
  const ValueId x = graph.input(0);
  // Exp cannot overflow once the maximum is taken off. An infinite one would leave NaN.
  const double finite = dtype == DType::float32 ? std::numeric_limits<float>::max()
                                                : std::numeric_limits<double>::max();
  const ValueId shift =
      graph.add("Clip", {reduced.add(graph, "ReduceMax", x, 1), graph.scalar(-finite, dtype),
                         graph.scalar(finite, dtype)});
  const ValueId sum =
      reduced.add(graph, "ReduceSum", graph.add("Exp", {graph.add("Sub", {x, shift})}), 1);
  const ValueId y = graph.add("Add", {graph.add("Log", {sum}), shift});
  return graph.finish({graph.reshape(y, reduced.shape)});
}

constexpr Rules kComputes{infer_reduction, reduced_axes, Role::computes};
constexpr Rules kRanks{infer_reduction, reduced_axes, Role::ranks};

constexpr OpRow kRows[] = {
    {"ReduceSum", {1, 11, 13}, reduce<Fold::sum>, kComputes},
    {"ReduceProd", {1, 11, 13, 18}, reduce<Fold::product>, kComputes},
    {"ReduceMax", {1, 11, 12, 13, 18, 20}, reduce<Fold::max>, kRanks},
    {"ReduceMin", {1, 11, 12, 13, 18, 20}, reduce<Fold::min>, kRanks},
    {"ReduceL1", {1, 11, 13, 18}, reduce<Fold::sum_magnitudes>, kComputes},
    {"ReduceSumSquare", {1, 11, 13, 18}, reduce<Fold::sum_squares>, kComputes},
    {"ReduceMean", {1, 11, 13, 18}, reduce_mean, kComputes},
    {"ReduceL2", {1, 11, 13, 18}, reduce_l2, kComputes},
    {"ReduceLogSum", {1, 11, 13, 18, 28}, widened<reduce_log_sum>, kComputes, "Log ReduceSum"},
    {"ReduceLogSumExp",
     {1, 11, 13, 18, 28},
     widened<reduce_log_sum_exp>,
     kComputes,
     "Add Clip Exp Log ReduceMax ReduceSum Reshape Sub"},
};

}  // namespace

std::span<const OpRow> reduce_ops() { return selected<kRows>(); }

}  // namespace onnxrun
