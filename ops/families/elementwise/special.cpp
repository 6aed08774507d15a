#include "ops/families/elementwise/special.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/elementwise/chain.hpp"

namespace onnxrun {

Kernel equal_strings(Prepare& op) {
  if (op.dtype(0) != DType::string) return {};
  const Shape shape = broadcast(op.shape(0), op.shape(1));
  op.output(0, DType::boolean, shape);
  return [shape, a = broadcast_strides(op.shape(0), shape),
          b = broadcast_strides(op.shape(1), shape)](Run& run) {
    for (int64_t i = 0; i < run.output(0).size(); ++i) {
      run.out<bool>(0)[i] = run.in<std::string>(0)[offset_of(i, shape, a)] ==
                            run.in<std::string>(1)[offset_of(i, shape, b)];
    }
  };
}

Kernel select_wide_elements(Prepare& op) {
  const DType dtype = op.dtype(1);
  const size_t width = size_of(dtype);
  if (width <= sizeof(double)) return {};
  const Shape shape = broadcast(op.shape(0), broadcast(op.shape(1), op.shape(2)));
  op.output(0, dtype, shape);
  std::array<Shape, 3> strides;
  for (size_t input = 0; input < strides.size(); ++input) {
    strides[input] = broadcast_strides(op.shape(input), shape);
  }
  return [=](Run& run) {
    for (int64_t i = 0; i < run.output(0).size(); ++i) {
      const size_t chosen = run.in<bool>(0)[offset_of(i, shape, strides[0])] ? 1 : 2;
      copy_elements(dtype, run.in(chosen) + offset_of(i, shape, strides[chosen]) * width,
                    run.out(0) + i * width, 1);
    }
  };
}

Kernel fold_in_groups(Prepare& op) {
  if (op.input_count() <= kMaxChainInputs) return {};
  const bool is_mean = op.node().op == "Mean";
  Composite composite(op);
  ValueId result = composite.input(0);
  for (size_t next = 1; next < op.input_count();) {
    std::vector<ValueId> group{result};
    while (group.size() < kMaxChainInputs && next < op.input_count()) {
      group.push_back(composite.input(next++));
    }
    result = composite.add(is_mean ? std::string_view("Sum") : op.node().op, std::move(group));
  }
  if (is_mean) {
    result = composite.add("Div", {result, composite.scalar(op.input_count(), op.dtype(0))});
  }
  return composite.finish({result});
}

}  // namespace onnxrun
