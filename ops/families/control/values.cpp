// Operators that pass a value on, or supply one.

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

Kernel identity(Prepare& op) {
  if (op.kind(0) != Value::Kind::tensor) return [](Run& run) { run.set(0, run.take(0)); };
  op.view(0, 0, op.shape(0));
  return {};
}

void infer_identity(const Infer& op) {
  op.output(0, op.shape(0));
  if (op.has_elements(0)) op.elements(op.list(0));
}

// An optional is its element, or an empty Value.
Kernel optional(Prepare& op) {
  if (op.has_input(0)) return identity(op);
  return [](Run& run) { run.set(0, Value()); };
}

Kernel optional_get_element(Prepare& op) {
  require(op.kind(0) != Value::Kind::none, "the optional is empty");
  return identity(op);
}

void infer_has_element(const Infer& op) { op.output(0, DType::boolean, {}); }

Kernel optional_has_element(Prepare& op) {
  infer_has_element(op);
  return [](Run& run) { *run.out<bool>(0) = run.value(0).has_value(); };
}

// Whichever attribute holds the value, the loader has made it a tensor of the right rank.
void constant(Run& run) {
  require(run.attributes().size() == 1, "needs exactly one of its attributes, but has {}",
          run.attributes().size());
  run.set(0, run.attributes().begin()->value);
}

void infer_constant(const Infer& op) {
  if (op.attributes().size() == 1) op.elements(op.attributes().begin()->value);
}

constexpr OpRow kRows[] = {
    {"Identity",
     {1, 13, 14, 16, 19, 21, 23, 24, 25},
     identity,
     {infer_identity, always<AxisRule{AxisRule::Kind::elementwise}>, Role::reshapes}},
    {"Constant", {1, 9, 11, 12, 13, 19, 21, 23, 24, 25}, constant, {infer_constant}},
    {"Optional", {15, 28}, optional},
    {"OptionalGetElement", {15, 18, 28}, optional_get_element},
    {"OptionalHasElement",
     {15, 18, 28},
     optional_has_element,
     {.shape = infer_has_element, .any_rank = true}},
};

}  // namespace

std::span<const OpRow> value_ops() { return selected<kRows>(); }

}  // namespace onnxrun
