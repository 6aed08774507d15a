// Runs one elementwise node as a program of its own.

#include <array>

#include "ops/common/axes.hpp"
#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"

namespace onnxrun {

bool broadcasts_plainly(const Node& node) {
  const auto align = as_elementwise(node)->align;
  return align == nullptr || (align == align_legacy && node.version >= 7);
}

Shape aligned_shape(const Infer& op, size_t input) {
  const Shape& own = op.shape(input);
  if (input == 0 || broadcasts_plainly(op.node())) return own;
  if (!is_known(op.shape(0)) || !is_known(own)) return {};
  return as_elementwise(op.node())->align(op.node(), op.shape(0), own);
}

Shape elementwise_shape(const Infer& op) {
  Shape shape = op.shape(0);
  for (size_t input = 1; input < op.input_count(); ++input) {
    if (op.has_input(input)) shape = broadcast(shape, aligned_shape(op, input));
  }
  return shape;
}

AxisRule elementwise_axes(const Node& node, const Graph& /*graph*/) {
  const bool is_plain = broadcasts_plainly(node) || node.attributes.integer_or("broadcast", 1) == 0;
  return is_plain ? AxisRule{.kind = AxisRule::Kind::elementwise, .all_inputs = true} : AxisRule{};
}

Kernel prepare_elementwise(Prepare& op) {
  const ElementwiseOp& definition = *as_elementwise(op.node());
  if (definition.special != nullptr) {
    if (Kernel kernel = definition.special(op)) return kernel;
  }
  const Shape shape = elementwise_shape(op);
  Program program(shape);
  std::array<Term, kMaxChainInputs> terms;
  for (size_t input = 0; input < op.input_count(); ++input) {
    if (!op.has_input(input)) continue;
    const Tensor* constant = op.constant(input);
    const DType dtype = op.dtype(input);
    terms[input] =
        constant != nullptr && constant->size() == 1
            ? Term{program.constant(constant->bytes(), size_of(dtype)), dtype, constant}
            : Term{program.input(input, size_of(dtype), aligned_shape(op, input)), dtype};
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
