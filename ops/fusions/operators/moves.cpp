// Runs a chain of operators that only move elements as one copy.

#include "ops/fusions/operators/moves.hpp"

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {

// The body has no input for one that the node leaves out.
size_t BodyValues::input_for(ValueId value) const {
  size_t input = 0;
  for (const ValueId inner : body_.inputs) {
    while (!op_.has_input(input)) ++input;
    if (inner == value) break;
    ++input;
  }
  return input;
}

const Shape* BodyValues::shape(ValueId value) {
  if (value == moved_) return moved_shape_;
  const Tensor* constant = body_.peek(value);
  return constant != nullptr ? &constant->shape() : &op_.shape(input_for(value));
}

const Tensor* BodyValues::elements(ValueId value) {
  const Tensor* constant = body_.peek(value);
  return constant != nullptr ? constant : &op_.read(input_for(value));
}

std::optional<Move> BodyValues::then(const Move& before, const Node& node) {
  moved_ = node.inputs[0];
  moved_shape_ = &before.shape;
  const Infer op(node, *this);
  const Mover mover = mover_of(node);
  const std::optional<Move> next = mover != nullptr ? mover(op) : gather_move(op);
  moved_ = kNoValue;
  return next ? before.then(*next) : std::nullopt;
}

namespace {

Kernel moves(Prepare& op) {
  BodyValues values(op);
  std::optional<Move> all = Move::reshaping(op.shape(0));
  for (const Node& node : op.attributes().graph("body").nodes) {
    all = values.then(*all, node);
    if (!all) return run_unfused(op);
  }
  return move_output(op, *all);
}

constexpr OpRow kRows[] = {{kFusedMoves, {1}, moves}};

}  // namespace

std::span<const OpRow> move_chain_ops() { return selected<kRows>(); }

}  // namespace onnxrun
