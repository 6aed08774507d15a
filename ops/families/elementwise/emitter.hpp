#pragma once

// What an elementwise operator is: a function that adds its instructions to a program.

#include <span>

#include "ops/kernels/program/program.hpp"
#include "runtime/executor/context.hpp"
#include "runtime/graph/infer.hpp"
#include "runtime/values/convert.hpp"

namespace onnxrun {

/// A typed operand of a program. An input that is left out has no type.
struct Term {
  bool is_absent() const { return dtype == DType::undefined; }

  Program::Operand operand = 0;
  DType dtype = DType::undefined;
  /// Set if it is a constant of one element.
  const Tensor* scalar = nullptr;
};

/// An operation's lanes for a type, or null if it has none for that type.
using PickLanes = Lanes (*)(DType dtype);

class Emitter {
 public:
  explicit Emitter(Program& program) : program_(program) {}

  Term constant(double value, DType dtype);
  Term cast(Term term, DType dtype, Rounding rounding = {});
  /// Applies an operation to `terms`, and then `parameters`, in the narrowest type that holds the
  /// first term and that it has lanes for. The result is rounded or wrapped to `result`, which by
  /// default is the first term's type, and is boolean for a predicate alone.
  Term apply(PickLanes pick, std::span<const Term> terms, std::span<const float> parameters = {},
             DType result = DType::undefined);
  Term apply(PickLanes pick, std::initializer_list<Term> terms,
             std::initializer_list<float> parameters = {}, DType result = DType::undefined) {
    return apply(pick, std::span(terms.begin(), terms.size()),
                 std::span(parameters.begin(), parameters.size()), result);
  }

 private:
  Program& program_;
};

/// The `detail` of an elementwise operator's row.
struct ElementwiseOp {
  Term (*emit)(Emitter& emitter, const Node& node, std::span<const Term> inputs);
  /// The shape that an input after the first broadcasts as, if that is not simply its own.
  Shape (*align)(const Node& node, const Shape& first, const Shape& own) = nullptr;
  /// Takes over for what does not fit in lanes, such as strings. Empty when it need not.
  Kernel (*special)(Prepare& op) = nullptr;
};

/// The `prepare` of every elementwise operator.
Kernel prepare_elementwise(Prepare& op);
/// The shape that an input broadcasts as, and that of the result.
Shape aligned_shape(const Infer& op, size_t input);
Shape elementwise_shape(const Infer& op);
AxisRule elementwise_axes(const Node& node, const Graph& graph);

/// A row's implementation, as in elementwise<emit_clip, align_scalar>.
template <auto... kParts>
inline constexpr ElementwiseOp kElementwiseParts{kParts...};
template <auto... kParts>
inline constexpr Implementation elementwise{
    prepare_elementwise,
    &kElementwiseParts<kParts...>,
    {shaped<elementwise_shape>, elementwise_axes, Role::computes}};

/// The node's ElementwiseOp, or null if it is another kind of operator.
inline const ElementwiseOp* as_elementwise(const Node& node) {
  const Implementation& implementation = node.row->implementation;
  if (implementation.prepare != prepare_elementwise) return nullptr;
  return static_cast<const ElementwiseOp*>(implementation.detail);
}

/// Whether a node's inputs broadcast as NumPy's do. Otherwise the result has the first one's shape.
bool broadcasts_plainly(const Node& node);

/// Before opset 7, the second input broadcasts only on request, and from a chosen axis on.
Shape align_legacy(const Node& node, const Shape& first, const Shape& own);

}  // namespace onnxrun
