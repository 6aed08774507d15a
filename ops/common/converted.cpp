#include "ops/common/converted.hpp"

#include "ops/common/composite.hpp"

namespace onnxrun {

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

}  // namespace onnxrun
