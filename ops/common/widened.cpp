#include "ops/common/widened.hpp"

#include "ops/common/composite.hpp"
#include "runtime/graph/schema.hpp"

namespace onnxrun {
namespace {

DType wide_type(DType dtype, Widen which) {
  if (is_float(dtype) && size_of(dtype) < sizeof(float)) return DType::float32;
  const bool countable = is_integer(dtype) || dtype == DType::boolean;
  return which == Widen::numbers && countable && dtype != DType::uint64 ? DType::int64 : dtype;
}

// The type that an output must be narrowed to, if any. Without a schema it is the first input's.
DType narrow_type(const Prepare& op, size_t output, Widen which) {
  const Schema* schema = op.node().schema;
  for (size_t input = 0; input < op.input_count(); ++input) {
    const bool related =
        schema != nullptr ? schema->input(input).type == schema->output(output).type : input == 0;
    if (related && wide_type(op.dtype(input), which) != op.dtype(input)) return op.dtype(input);
  }
  return DType::undefined;
}

}  // namespace

Kernel widen(Prepare& op, Widen which) {
  bool any_narrow = false;
  for (size_t input = 0; input < op.input_count(); ++input) {
    any_narrow |= wide_type(op.dtype(input), which) != op.dtype(input);
  }
  if (!any_narrow) return {};

  Composite composite(op);
  std::vector<ValueId> inputs(op.input_count());
  for (size_t input = 0; input < inputs.size(); ++input) {
    inputs[input] = composite.cast(composite.input(input), wide_type(op.dtype(input), which));
  }
  // The wide types need not be among those that this version allows.
  Node wide = op.node();
  wide.schema = nullptr;
  std::vector<ValueId> outputs = composite.add_copy(wide, std::move(inputs));
  for (size_t output = 0; output < outputs.size(); ++output) {
    const DType narrow = narrow_type(op, output, which);
    if (narrow != DType::undefined) outputs[output] = composite.cast(outputs[output], narrow);
  }
  return composite.finish(outputs);
}

Kernel run_converted(Prepare& op, DType compute, std::initializer_list<DType> outputs) {
  Composite graph(op);
  std::vector<ValueId> inputs;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const bool is_real = op.has_input(i) && is_float(op.dtype(i));
    inputs.push_back(is_real ? graph.cast(graph.input(i), compute) : graph.input(i));
  }
  std::vector<ValueId> results = graph.add_copy(op.node(), inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (op.has_output(i)) results[i] = graph.cast(results[i], outputs.begin()[i]);
  }
  return graph.finish(results);
}

Kernel computed_in(Prepare& op, DType compute) {
  Composite graph(op);
  std::vector<ValueId> inputs(op.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = graph.input(i);
  inputs[0] = graph.cast(inputs[0], compute);
  std::vector<ValueId> results = graph.add_copy(op.node(), std::move(inputs));
  results[0] = graph.cast(results[0], op.dtype(0));
  return graph.finish(results);
}

}  // namespace onnxrun
