// Pooling over whole images, which is a reduction.

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/families/pooling/norm_order.hpp"

namespace onnxrun {
namespace {

Shape pooled_shape(const Infer& op) {
  const Shape& x = op.shape(0);
  require(x.size() >= 2, "the input {} needs a batch and a channel axis", x);
  return nchw(x[0], x[1], Shape::filled(x.size() - 2, 1));
}

ValueId reduce_space(Prepare& op, Composite& graph, std::string_view reduction, ValueId x) {
  return graph.add(reduction, {x, graph.integers(all_axes(pooled_shape(op).size()).slice(2))},
                   {{"noop_with_empty_axes", 1}});
}

Kernel global_average_pool(Prepare& op) {
  Composite graph(op);
  return graph.finish({reduce_space(op, graph, "ReduceMean", graph.input(0))});
}

Kernel global_max_pool(Prepare& op) {
  Composite graph(op);
  return graph.finish({reduce_space(op, graph, "ReduceMax", graph.input(0))});
}

Kernel global_lp_pool(Prepare& op) {
  const double p = norm_order(op);
  Composite graph(op);
  const ValueId x = graph.input(0);
  if (p == 1 || p == 2)
    return graph.finish({reduce_space(op, graph, p == 1 ? "ReduceL1" : "ReduceL2", x)});
  const ValueId powers = graph.add("Pow", {graph.add("Abs", {x}), graph.scalar(p, op.dtype(0))});
  const ValueId sum = reduce_space(op, graph, "ReduceSum", powers);
  return graph.finish({graph.add("Pow", {sum, graph.scalar(1 / p, op.dtype(0))})});
}

constexpr OpRow kRows[] = {
    {"GlobalAveragePool",
     {1, 22},
     global_average_pool,
     {.shape = shaped<pooled_shape>, .role = Role::computes},
     "ReduceMean"},
    {"GlobalMaxPool",
     {1, 22},
     global_max_pool,
     {.shape = shaped<pooled_shape>, .role = Role::ranks},
     "ReduceMax"},
    {"GlobalLpPool",
     {1, 2, 22},
     widened<global_lp_pool>,
     {.shape = shaped<pooled_shape>, .role = Role::computes},
     "Abs Pow ReduceL1 ReduceL2 ReduceSum"},
};

}  // namespace

std::span<const OpRow> global_pool_ops() { return selected<kRows>(); }

}  // namespace onnxrun
