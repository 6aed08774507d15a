// Operators whose statistics span the batch.

#include <cmath>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/normalize.hpp"

namespace onnxrun {
namespace {

struct Moments {
  ValueId mean;
  ValueId deviations;
  ValueId variance;
};

Moments moments(Composite& graph, ValueId x, const Shape& axes) {
  const ValueId list = graph.integers(axes);
  const ValueId mean = graph.add("ReduceMean", {x, list});
  const ValueId deviations = graph.add("Sub", {x, mean});
  const ValueId squares = graph.add("Mul", {deviations, deviations});
  return {mean, deviations, graph.add("ReduceMean", {squares, list})};
}

Kernel mean_variance_normalization(Prepare& op) {
  Composite graph(op);
  const Attributes& attributes = op.attributes();
  Shape listed(attributes.integers("axes"));
  if (op.version() == 1) {
    listed = attributes.integer("across_channels") != 0 ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  }
  // The default is written for images. An input of lower rank has only some of those axes.
  if (op.version() == 1 || listed == Shape{0, 2, 3}) {
    while (listed.size() > 1 && listed.back() >= op.rank(0)) listed.erase(listed.size() - 1);
  }
  const Moments x = moments(graph, graph.input(0), resolve_axis_set(listed, op.rank(0)));
  if (attributes.integer_or("normalize_variance", 1) == 0) return graph.finish({x.deviations});
  const ValueId epsilon = graph.scalar(attributes.real_or("epsilon", 1e-9F), op.dtype(0));
  const ValueId divisor = graph.add("Add", {graph.add("Sqrt", {x.variance}), epsilon});
  return graph.finish({graph.add("Div", {x.deviations, divisor})});
}

enum BatchInput : size_t { kX, kScale, kBias, kMean, kVariance };

/// The input as [batch, features, positions]. Unless it is `spatial`, every position is a feature.
Shape batch_geometry(const Prepare& op) {
  const Shape& x = op.shape(kX);
  require(!x.empty(), "the input must not be a scalar");
  const size_t end = op.attributes().integer_or("spatial", 1) != 0 ? 2 : x.size();
  const Shape geometry{x[0], x.elements(1, end), x.elements(end)};
  for (size_t input = kScale; input <= kVariance; ++input) {
    require(op.size(input) == geometry[1], "input {} is {}, but {} has {} features", input,
            op.shape(input), x, geometry[1]);
  }
  return geometry;
}

/// Training mode, and float32 mixed with float64.
Kernel batch_normalization_in_steps(Prepare& op, const Shape& geometry, bool training) {
  Composite graph(op);
  const DType type = op.dtype(kX);
  std::vector<ValueId> inputs{graph.reshape(graph.input(kX), geometry)};
  for (size_t i = kScale; i <= kVariance; ++i) {
    inputs.push_back(graph.reshape(graph.cast(graph.input(i), type), {1, geometry[1], 1}));
  }

  std::vector<ValueId> outputs{kNoValue};
  if (training) {
    const Moments batch = moments(graph, inputs[kX], {0, 2});
    const double momentum = op.attributes().real("momentum");
    const auto blend = [&](ValueId running, ValueId current) {
      return graph.add("Add", {graph.add("Mul", {running, graph.scalar(momentum, type)}),
                               graph.add("Mul", {current, graph.scalar(1 - momentum, type)})});
    };
    for (const ValueId statistic :
         {blend(inputs[kMean], batch.mean), blend(inputs[kVariance], batch.variance), batch.mean,
          batch.variance}) {
      outputs.push_back(graph.cast(graph.reshape(statistic, op.shape(kMean)), op.dtype(kMean)));
    }
    inputs[kMean] = batch.mean;
    inputs[kVariance] = batch.variance;
  }
  const ValueId y =
      graph.add("BatchNormalization", inputs, {{"epsilon", op.attributes().real("epsilon")}});
  outputs[0] = graph.reshape(y, op.shape(kX));
  outputs.resize(op.output_count(), kNoValue);
  return graph.finish(outputs);
}

Kernel batch_normalization(Prepare& op) {
  const Shape geometry = batch_geometry(op);
  bool wants_statistics = false;
  for (size_t i = 1; i < op.output_count(); ++i) wants_statistics |= op.has_output(i);
  // Before version 14 the outputs tell the mode. Exporters never set is_test reliably.
  const bool training = op.attributes().integer_or("training_mode", wants_statistics) != 0;
  require(training || !wants_statistics, "only training mode yields running statistics");
  if (training || op.dtype(kScale) != op.dtype(kX) || op.dtype(kMean) != op.dtype(kX)) {
    return batch_normalization_in_steps(op, geometry, training);
  }

  op.output(0, op.dtype(kX), op.shape(kX));
  op.allow_in_place(0, kX);
  const AroundAxis x(geometry, 1);
  return dispatch<float, double>(op.dtype(kX), [&]<class T>(T) -> Kernel {
    return [x, epsilon = T{op.attributes().real("epsilon")}](Run& run) {
      T* factor = run.scratch<T>(x.length);
      const T* scale = run.in<T>(kScale);
      const T* variance = run.in<T>(kVariance);
      for (int64_t c = 0; c < x.length; ++c) {
        factor[c] = scale[c] / std::sqrt(variance[c] + epsilon);
      }
      normalize(FixedNormalization<T>{x.outer, x.length, x.inner, run.in<T>(kX), run.out<T>(0),
                                      run.in<T>(kMean), factor, run.in<T>(kBias)},
                run.pool());
    };
  });
}

void infer_batch_normalization(const Infer& op) {
  like_input(op);
  for (size_t i = 1; op.has_rank(kMean) && i < op.output_count(); ++i)
    op.output(i, op.shape(kMean));
}

constexpr OpRow kRows[] = {
    {"BatchNormalization",
     {1, 6, 7, 9, 14, 15},
     widened<batch_normalization>,
     {.shape = infer_batch_normalization, .role = Role::computes, .any_rank = true},
     "Reshape ReduceMean Sub Mul Add"},
    {"MeanVarianceNormalization",
     {1, 9, 13, 29},
     widened<mean_variance_normalization>,
     kComputesLikeInput,
     "ReduceMean Sub Mul Add Sqrt Div"},
};

}  // namespace

std::span<const OpRow> batch_normalization_ops() { return selected<kRows>(); }

}  // namespace onnxrun
