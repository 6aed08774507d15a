#pragma once

// Reads small formulas back out of the nodes that exporters write for them.

#include <optional>
#include <vector>

#include "ops/fusions/operands.hpp"

namespace onnxrun {

/// coefficient * factors[0] * factors[1] * ...
struct Monomial {
  double coefficient = 1;
  std::vector<ValueId> factors;
};

class Spelling {
 public:
  explicit Spelling(Editor& editor) : editor_(editor) {}

  /// The value of a constant with one element.
  std::optional<double> scalar(ValueId value);
  /// The largest rank among the scalars read so far, to which they raise a result.
  size_t rank() const { return rank_; }

  /// The node of this operator that makes `value`, unless it broadcasts by the rule of opset 6.
  Node* made_by(ValueId value, std::string_view op) const;
  /// The same, if one node alone reads `value`.
  Node* inner(ValueId value, std::string_view op) const;
  /// The node of this operator that alone reads `value`, with the same proviso.
  Node* read_by(ValueId value, std::string_view op) const;

  /// `value` as a product, through inner nodes that multiply, divide by a scalar, square or cube.
  Monomial product(ValueId value);
  /// The same, whatever else reads the node's own result.
  Monomial product(const Node& node);
  /// If `value` is an inner sum of a scalar and something else, both of them.
  std::optional<std::pair<double, ValueId>> plus_scalar(ValueId value);

 private:
  void collect(ValueId value, int depth, Monomial& product);
  bool collect(const Node& node, int depth, Monomial& product);

  Editor& editor_;
  size_t rank_ = 0;
};

}  // namespace onnxrun
