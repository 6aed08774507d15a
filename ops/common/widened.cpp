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

std::vector<ValueId> insert_between_casts(Builder& graph, Node node,
                                          FunctionRef<DType(size_t)> operand,
                                          FunctionRef<DType(size_t)> result) {
  const auto cast_each = [&](std::vector<ValueId>& values, FunctionRef<DType(size_t)> type_of) {
    for (size_t i = 0; i < values.size(); ++i) {
      const DType dtype = values[i] == kNoValue ? DType::undefined : type_of(i);
      if (dtype != DType::undefined) values[i] = graph.cast(values[i], dtype);
    }
  };
  cast_each(node.inputs, operand);
  std::vector<ValueId> outputs = graph.insert(std::move(node)).outputs;
  cast_each(outputs, result);
  return outputs;
}

ValueId add_in_float(Builder& graph, std::string_view op, std::vector<ValueId> inputs,
                     Attributes attributes) {
  const DType dtype = graph.dtype(inputs[0]);
  const auto operand = [&](size_t i) {
    return i == 0 || is_float(graph.dtype(inputs[i])) ? DType::float32 : DType::undefined;
  };
  Node node = graph.bind(op, inputs, {graph.add_value(DType::float32)}, std::move(attributes));
  return insert_between_casts(graph, std::move(node), operand, [&](size_t) { return dtype; })[0];
}

static Kernel run_between_casts(Prepare& op, const Node& node, FunctionRef<DType(size_t)> operand,
                                FunctionRef<DType(size_t)> result) {
  Composite graph(op);
  return graph.finish(
      insert_between_casts(graph, graph.copy(node, graph.inputs()), operand, result));
}

Kernel widen(Prepare& op, Widen which) {
  const auto operand = [&](size_t input) { return wide_type(op.dtype(input), which); };
  size_t input = 0;
  while (input < op.input_count() && operand(input) == op.dtype(input)) ++input;
  if (input == op.input_count()) return {};
  // The wide types need not be among those that this version allows.
  Node wide = op.node();
  wide.schema = nullptr;
  return run_between_casts(op, wide, operand,
                           [&](size_t output) { return narrow_type(op, output, which); });
}

Kernel run_converted(Prepare& op, DType compute, std::initializer_list<DType> outputs) {
  return run_between_casts(
      op, op.node(), [&](size_t i) { return is_float(op.dtype(i)) ? compute : DType::undefined; },
      [&](size_t i) { return outputs.begin()[i]; });
}

Kernel computed_in(Prepare& op, DType compute) {
  return run_between_casts(
      op, op.node(), [&](size_t i) { return i == 0 ? compute : DType::undefined; },
      [&](size_t i) { return i == 0 ? op.dtype(0) : DType::undefined; });
}

}  // namespace onnxrun
