// Runs one elementwise node as a program of its own.

#include <array>

#include "ops/common/axes.hpp"
#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"

namespace onnxrun {

Kernel prepare_elementwise(Prepare& op) {
  const ElementwiseOp& definition = *as_elementwise(op.node());
  if (definition.special != nullptr) {
    if (Kernel kernel = definition.special(op)) return kernel;
  }
  const auto shape_of = [&](size_t input) {
    if (input == 0 || definition.align == nullptr) return op.shape(input);
    return definition.align(op.node(), op.shape(0), op.shape(input));
  };
  Shape shape = op.shape(0);
  for (size_t input = 1; input < op.input_count(); ++input) {
    if (op.has_input(input)) shape = broadcast(shape, shape_of(input));
  }

  Program program(shape);
  std::array<Term, kMaxChainInputs> terms;
  for (size_t input = 0; input < op.input_count(); ++input) {
    if (!op.has_input(input)) continue;
    const Tensor* constant = op.constant(input);
    const DType dtype = op.dtype(input);
    terms[input] = constant != nullptr && constant->size() == 1
                       ? Term{program.constant(constant->bytes(), size_of(dtype)), dtype, constant}
                       : Term{program.input(input, size_of(dtype), shape_of(input)), dtype};
  }
  Emitter emitter(program);
  const Term result = definition.emit(emitter, op.node(), {terms.data(), op.input_count()});
  if (result.operand == terms[0].operand && op.size(0) == program.size() &&
      result.dtype == op.dtype(0)) {
    op.view(0, 0, shape);
    return {};
  }
  program.finish(result.operand);
  return bind_chain(op, Chain(std::move(program), result.dtype, shape));
}

}  // namespace onnxrun
