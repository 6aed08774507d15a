#pragma once

#include <optional>

#include "ops/families/movement/move.hpp"

namespace onnxrun {

/// A chain of moves as one copy. Its "body" holds them.
inline constexpr std::string_view kFusedMoves = "onnxrun:Moves";

/// Answers for the values in the body of a node that Editor::fuse made, from that node's inputs.
class BodyValues final : public Infer::Source {
 public:
  explicit BodyValues(Prepare& op) : op_(op), body_(op.attributes().graph("body")) {}

  DType dtype(ValueId value) override { return body_.values[value].dtype; }
  const Shape* shape(ValueId value) override;
  const Tensor* elements(ValueId value) override;

  /// `before` and then a node of the body that moves its result, if loops can express that.
  std::optional<Move> then(const Move& before, const Node& node);

 private:
  size_t input_for(ValueId value) const;

  Prepare& op_;
  const Graph& body_;
  ValueId moved_ = kNoValue;
  const Shape* moved_shape_ = nullptr;
};

}  // namespace onnxrun
