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

}  // namespace onnxrun
