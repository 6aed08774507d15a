// Operators that normalise each line of a tensor by statistics of that line.

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/normalize.hpp"

namespace onnxrun {
namespace {

using Kind = Normalization<float>::Kind;

/// What is known of a normalisation before it runs.
struct Plan {
  /// Normalises input 0 over the axes [first, last).
  Plan(const Prepare& op, Kind kind, size_t first, size_t last)
      : kind(kind),
        outer(op.shape(0).elements(0, first)),
        length(op.shape(0).elements(first, last)),
        inner(op.shape(0).elements(last)) {}

  Kind kind;
  int64_t outer;
  int64_t length;
  int64_t inner;
  double epsilon = 0;
  int64_t groups = 0;
  int64_t channels = 0;
};

/// Inputs 1 and 2 are the scale and the bias; outputs 1 and 2, the mean and inverse deviation.
Kernel kernel_for(Prepare& op, const Plan& plan) {
  op.output(0, op.dtype(0), op.shape(0));
  op.allow_in_place(0, 0);
  return dispatch<float, double>(op.dtype(0), [&]<class T>(T) -> Kernel {
    return [plan](Run& run) {
      const Normalization<T> task{static_cast<typename Normalization<T>::Kind>(plan.kind),
                                  plan.outer,
                                  plan.length,
                                  plan.inner,
                                  run.in<T>(0),
                                  run.out<T>(0),
                                  static_cast<T>(plan.epsilon),
                                  run.in<T>(1),
                                  run.in<T>(2),
                                  run.out<T>(1),
                                  run.out<T>(2),
                                  plan.groups,
                                  plan.channels};
      normalize(task, run.pool());
    };
  });
}

size_t axis_of(const Infer& op) {
  return resolve_axis(op.attributes().integer("axis"), op.rank(0));
}

template <Kind kKind>
Kernel softmax(Prepare& op) {
  // Before version 13, the input is a matrix whose rows begin at the axis.
  const size_t axis = axis_of(op);
  return kernel_for(op, Plan(op, kKind, axis, op.version() < 13 ? op.rank(0) : axis + 1));
}

Kernel lp_normalization(Prepare& op) {
  const int64_t p = op.attributes().integer("p");
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const size_t axis = axis_of(op);
  return kernel_for(op, Plan(op, p == 1 ? Kind::l1 : Kind::l2, axis, axis + 1));
}

Kernel normalize_groups(Prepare& op, int64_t groups) {
  const int64_t channels = op.shape(0)[1];
  for (const size_t input : {1, 2}) {
    require(op.shape(input) == Shape{channels}, "the scale and the bias must be [{}], not {}",
            channels, op.shape(input));
  }
  Plan plan(op, Kind::standard, 1, op.rank(0));
  if (channels > 0) {
    plan.outer *= groups;
    plan.length /= groups;
    plan.groups = groups;
    plan.channels = channels / groups;
  }
  plan.epsilon = op.attributes().real("epsilon");
  return kernel_for(op, plan);
}

Kernel instance_normalization(Prepare& op) {
  require(op.rank(0) >= 2, "the input {} has no channel axis", op.shape(0));
  return normalize_groups(op, op.shape(0)[1]);
}

Kernel group_normalization(Prepare& op) {
  require(op.rank(0) >= 2, "the input {} has no channel axis", op.shape(0));
  const int64_t groups = op.attributes().integer("num_groups");
  require(groups > 0 && op.shape(0)[1] % groups == 0, "{} channels do not make {} equal groups",
          op.shape(0)[1], groups);
  if (op.version() >= 21) return normalize_groups(op, groups);

  // Version 18 has a scale and a bias for each group, which is then like one channel.
  Composite graph(op);
  const Shape& shape = op.shape(0);
  const ValueId x = graph.reshape(graph.input(0), {shape[0], groups, shape.elements(1) / groups});
  const ValueId y = graph.add("InstanceNormalization", {x, graph.input(1), graph.input(2)},
                              {{"epsilon", op.attributes().real("epsilon")}});
  return graph.finish({graph.reshape(y, shape)});
}

/// Whether the scale and the bias have one entry for each position along the axes [first, last).
bool parameters_follow(const Prepare& op, size_t first, size_t last) {
  Shape along = Shape::filled(op.rank(0), 1);
  for (size_t axis = first; axis < last; ++axis) along[axis] = op.shape(0)[axis];
  return std::ranges::all_of(std::array{1, 2}, [&](size_t input) {
    return !op.has_input(input) ||
           (op.dtype(input) == op.dtype(0) && broadcasts_to(op.shape(input), along) &&
            op.size(input) == along.elements());
  });
}

/// LayerNormalization and RMSNormalization in steps, for any broadcast and any mix of types.
Kernel layer_normalization_in_steps(Prepare& op, Kind kind, size_t axis, DType stash) {
  for (const size_t input : {1, 2}) {
    if (!op.has_input(input)) continue;
    require(broadcasts_to(op.shape(input), op.shape(0)), "{} does not broadcast to the input {}",
            op.shape(input), op.shape(0));
  }
  Composite graph(op);
  const DType compute = op.dtype(0) == DType::float64 ? DType::float64 : DType::float32;
  const Shape axes = all_axes(op.rank(0)).slice(axis);
  std::vector<ValueId> results =
      graph.add_many(3, "onnxrun:Standardize", {graph.cast(graph.input(0), compute)},
                     {{"axes", axes},
                      {"epsilon", op.attributes().real("epsilon")},
                      {"centre", kind == Kind::standard ? 1 : 0}});
  ValueId y = graph.add("Mul", {graph.cast(results[0], op.dtype(1)), graph.input(1)});
  if (op.has_input(2)) y = graph.add("Add", {y, graph.input(2)});
  results = {y, graph.cast(results[1], stash), graph.cast(results[2], stash)};
  return graph.finish(std::span(results).first(op.output_count()));
}

DType statistics_type(const Infer& op) {
  // The arithmetic is in float32 at least, so stash_type matters only as the statistics' type.
  const bool typed = (op.has_output(1) || op.has_output(2)) && op.attributes().has("stash_type");
  const DType stash = typed ? op.attributes().element_type("stash_type") : DType::float32;
  require(is_float(stash), "stash_type must be a floating-point type, not {}", stash);
  return stash;
}

void state_statistics(const Infer& op, DType dtype, size_t first, size_t last) {
  Shape reduced = op.shape(0);
  std::fill(reduced.begin() + first, reduced.begin() + last, 1);
  op.output(1, dtype, reduced);
  op.output(2, dtype, reduced);
}

void infer_layer_normalization(const Infer& op) {
  like_input(op);
  if (op.has_rank(0)) state_statistics(op, statistics_type(op), axis_of(op), op.rank(0));
}

Kernel standardize_axes(Prepare& op, Kind kind, size_t first, size_t last) {
  state_statistics(op, op.dtype(0), first, last);
  Plan plan(op, kind, first, last);
  plan.epsilon = op.attributes().real("epsilon");
  return kernel_for(op, plan);
}

template <Kind kKind>
Kernel layer_normalization(Prepare& op) {
  const size_t axis = axis_of(op);
  const DType stash = statistics_type(op);
  const bool statistics_fit = (!op.has_output(1) && !op.has_output(2)) || stash == op.dtype(0);
  if (size_of(op.dtype(0)) < 4 || !statistics_fit || !parameters_follow(op, axis, op.rank(0))) {
    return layer_normalization_in_steps(op, kKind, axis, stash);
  }
  return standardize_axes(op, kKind, axis, op.rank(0));
}

/// A normalisation that a model spells out, over any run of neighbouring axes.
Kernel standardize(Prepare& op) {
  // Without a list, they are the axes of global pooling.
  const std::span<const int64_t> listed = op.attributes().integers("axes");
  Shape axes = listed.empty() ? all_axes(op.rank(0)).slice(2) : resolve_axes(listed, op.rank(0));
  if (axes.empty()) return run_unfused(op);
  std::ranges::sort(axes);
  const size_t first = axes[0];
  const size_t last = axes.back() + 1;
  if (last - first != axes.size() || !parameters_follow(op, first, last)) {
    return run_unfused(op);
  }
  if (size_of(op.dtype(0)) < 4) return run_converted(op, DType::float32, {op.dtype(0)});
  const Kind kind = op.attributes().integer("centre") != 0 ? Kind::standard : Kind::rms;
  return standardize_axes(op, kind, first, last);
}

constexpr Rules kLayerRules{
    .shape = infer_layer_normalization, .role = Role::computes, .any_rank = true};

constexpr OpRow kRows[] = {
    {"Softmax",
     {1, 11, 13},
     widened<softmax<Kind::softmax>>,
     {like_input, softmax_axes, Role::computes}},
    {"LogSoftmax",
     {1, 11, 13},
     widened<softmax<Kind::log_softmax>>,
     {like_input, softmax_axes, Role::computes}},
    {"LpNormalization",
     {1, 22},
     widened<lp_normalization>,
     {like_input, always<AxisRule{AxisRule::Kind::axis}>, Role::computes}},
    {"InstanceNormalization", {1, 6, 22}, widened<instance_normalization>, kComputesLikeInput},
    {"GroupNormalization",
     {18, 21},
     widened<group_normalization>,
     kComputesLikeInput,
     "Reshape InstanceNormalization"},
    {"LayerNormalization",
     {1, 17},
     layer_normalization<Kind::standard>,
     kLayerRules,
     "onnxrun:Standardize Mul Add"},
    {"RMSNormalization",
     {23},
     layer_normalization<Kind::rms>,
     kLayerRules,
     "onnxrun:Standardize Mul"},
    {"onnxrun:RMSNormalizationWithStatistics",
     {1},
     layer_normalization<Kind::rms>,
     kLayerRules,
     "onnxrun:Standardize Mul"},
    {"onnxrun:Standardize", {1}, standardize},
};

}  // namespace

std::span<const OpRow> normalization_ops() { return selected<kRows>(); }

}  // namespace onnxrun
