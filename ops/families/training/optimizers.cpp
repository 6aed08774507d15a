// One step of each optimiser, spelt in elementwise operators as the spec spells it.

#include <cmath>

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

/// A value of a Composite, with arithmetic that adds nodes.
struct Term {
  Composite* graph;
  DType dtype;
  ValueId value;

  Term with(std::string_view op, Term other) const {
    return {graph, dtype, graph->add(op, {value, other.value})};
  }
  Term number(double x) const { return {graph, dtype, graph->scalar(x, dtype)}; }
  Term root() const { return {graph, dtype, graph->add("Sqrt", {value})}; }
  Term operator+(Term other) const { return with("Add", other); }
  Term operator-(Term other) const { return with("Sub", other); }
  Term operator*(Term other) const { return with("Mul", other); }
  Term operator/(Term other) const { return with("Div", other); }
  Term operator+(double x) const { return *this + number(x); }
  Term operator*(double x) const { return *this * number(x); }
};

/// One tensor with what the optimiser keeps for it. An update changes `x` and `state`.
struct Variable {
  Term x;
  /// With the L2 penalty's already added.
  Term gradient;
  std::array<Term, 2> state;
};

/// The inputs after R and T are all the tensors, all their gradients, and `states` more such lists.
Kernel optimize(Prepare& op, size_t states,
                FunctionRef<void(Variable&, double rate, int64_t step)> update) {
  const size_t count = (op.input_count() - 2) / (states + 2);
  require(count > 0 && op.input_count() == 2 + count * (states + 2) &&
              op.output_count() == count * (states + 1),
          "each tensor takes {} inputs and makes {} outputs, after R and T", states + 2,
          states + 1);
  const double rate = to_real(op.read(0));
  const int64_t step = to_integer(op.read(1));
  Composite graph(op);
  std::vector<ValueId> outputs(op.output_count());
  for (size_t i = 0; i < count; ++i) {
    const auto input = [&](size_t list) {
      const size_t index = 2 + list * count + i;
      require(op.has_input(index), "input {} is missing", index);
      return Term{&graph, op.dtype(2 + i), graph.input(index)};
    };
    Variable v{input(0), input(0) * op.attributes().real("norm_coefficient") + input(1)};
    for (size_t s = 0; s < states; ++s) v.state[s] = input(2 + s);
    update(v, rate, step);
    outputs[i] = v.x.value;
    for (size_t s = 0; s < states; ++s) outputs[(s + 1) * count + i] = v.state[s].value;
  }
  return graph.finish(outputs);
}

Kernel adagrad(Prepare& op) {
  const double decay = op.attributes().real("decay_factor");
  const double epsilon = op.attributes().real("epsilon");
  return optimize(op, 1, [=](Variable& v, double rate, int64_t step) {
    Term& squares = v.state[0];
    squares = squares + v.gradient * v.gradient;
    v.x = v.x - v.gradient * (rate / (1 + step * decay)) / (squares.root() + epsilon);
  });
}

Kernel adam(Prepare& op) {
  const double alpha = op.attributes().real("alpha");
  const double beta = op.attributes().real("beta");
  const double epsilon = op.attributes().real("epsilon");
  const double shrink = 1.0 - op.attributes().real("norm_coefficient_post");
  return optimize(op, 2, [=](Variable& v, double rate, int64_t step) {
    auto& [mean, squares] = v.state;
    mean = mean * alpha + v.gradient * (1 - alpha);
    squares = squares * beta + v.gradient * v.gradient * (1 - beta);
    if (step > 0) rate *= std::sqrt(1 - std::pow(beta, step)) / (1 - std::pow(alpha, step));
    v.x = (v.x - mean * rate / (squares.root() + epsilon)) * shrink;
  });
}

Kernel momentum(Prepare& op) {
  const double alpha = op.attributes().real("alpha");
  const double beta = op.attributes().real("beta");
  const bool nesterov = op.attributes().choice("mode", {"standard", "nesterov"}) == 1;
  return optimize(op, 1, [=](Variable& v, double rate, int64_t step) {
    Term& velocity = v.state[0];
    velocity = velocity * alpha + v.gradient * (step > 0 ? beta : 1);
    v.x = v.x - (nesterov ? v.gradient + velocity * alpha : velocity) * rate;
  });
}

// A tensor and what is kept for it have one shape, unless they broadcast; then nothing is stated.
void infer_step(const Infer& op) {
  const size_t inputs = op.input_count() - 2;
  if (op.output_count() >= inputs) return;
  const size_t count = inputs - op.output_count();
  for (size_t i = count; i < inputs; ++i) {
    if (!same_shape(op.shape(2 + i), op.shape(2 + i % count))) return;
  }
  for (size_t i = 0; i < op.output_count(); ++i) {
    op.output(i, op.dtype(2 + i % count), op.shape(2 + i % count));
  }
}

constexpr std::string_view kNeeds = "Add Div Mul Sqrt Sub";
constexpr OpRow kRows[] = {
    {"ai.onnx.preview.training:Adagrad", {1}, adagrad, {infer_step}, kNeeds},
    {"ai.onnx.preview.training:Adam", {1}, adam, {infer_step}, kNeeds},
    {"ai.onnx.preview.training:Momentum", {1}, momentum, {infer_step}, kNeeds},
};

}  // namespace

std::span<const OpRow> optimizer_ops() { return selected<kRows>(); }

}  // namespace onnxrun
