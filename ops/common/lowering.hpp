#pragma once

// Operators that are a few others in a row. A pass replaces such a node as soon as enough is known
// of its inputs, so that later passes fuse the parts and pack their weights. Failing that, the same
// function builds a Composite in `prepare`.

#include <string_view>
#include <vector>

#include "runtime/executor/context.hpp"
#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// The node being lowered, and shorthands for adding what replaces it.
class Lowering {
 public:
  /// What a lowering has to know of all its inputs. Only `prepare` knows sizes.
  enum class Needs : uint8_t { types, ranks, sizes };
  /// A lowering's results. One that needs only types may return none, having added nothing, to wait
  /// for `prepare`.
  using Outputs = std::vector<ValueId>;
  struct Recipe {
    Outputs (*lower)(Lowering& op);
    Needs needs;
  };

  /// Null unless the node's row is made by lowered().
  static const Recipe* recipe_of(const Node& node);
  /// Adds the nodes that replace `node` in a pass, and returns a value for each of its outputs.
  /// Empty, with nothing added, if too little is known.
  static Outputs lower(Builder& graph, const Node& node);
  static Kernel prepare(Prepare& op);

  /// kNoValue if it is left out.
  ValueId input(size_t index) const;
  bool has_input(size_t index) const { return input(index) != kNoValue; }
  bool has_output(size_t index) const { return node.output(index) != kNoValue; }
  DType dtype(size_t index) const { return graph.dtype(input(index)); }
  bool has_rank(size_t index) const;
  size_t rank(size_t index) const { return shape(index).size(); }
  const Shape& shape(size_t index) const;
  /// An input's elements, for a lowering that needs sizes.
  const Tensor& read(size_t index) const { return prepare_->read(index); }
  /// The node's attributes but for some, whose names are separated by spaces.
  Attributes attributes_without(std::string_view names) const;

  /// An input as float32.
  ValueId real(size_t index);
  /// A float32 constant.
  ValueId number(float value);
  /// A value in the type of the first input.
  ValueId narrowed(ValueId value);
  /// Adds a node that has no attributes, or only an "axis".
  ValueId apply(std::string_view op, ValueId a, ValueId b = kNoValue, ValueId c = kNoValue);
  ValueId along(int64_t axis, std::string_view op, ValueId a, ValueId b = kNoValue,
                ValueId c = kNoValue);
  /// Adds a node whose second input is a constant list, such as Unsqueeze's axes or a shape in
  /// which 0 keeps a size.
  ValueId with_list(std::string_view op, ValueId x, std::initializer_list<int64_t> list);
  /// The value itself for an addend of kNoValue, or a factor of 1.
  ValueId plus(ValueId x, ValueId addend);
  ValueId times(ValueId x, float factor, DType dtype = DType::float32);
  /// Reshapes `x` to the shape that `model` has.
  ValueId shaped_like(ValueId x, ValueId model);

  Builder& graph;
  const Node& node;
  const Attributes& attributes;

 private:
  Lowering(Builder& graph, const Node& node, std::vector<ValueId> inputs, Prepare* prepare);
  Outputs run();

  std::vector<ValueId> inputs_;
  Prepare* prepare_;
};

template <Lowering::Outputs (*kLower)(Lowering&), Lowering::Needs kNeeds>
inline constexpr Lowering::Recipe kRecipe{kLower, kNeeds};

/// The row of such an operator, at version 1. `parts` are the operators that it may add.
template <Lowering::Outputs (*kLower)(Lowering&), Lowering::Needs kNeeds = Lowering::Needs::types>
constexpr OpRow lowered(std::string_view name, std::string_view parts, Rules rules = {}) {
  return {name, {1}, {Lowering::prepare, &kRecipe<kLower, kNeeds>}, rules, parts};
}

}  // namespace onnxrun
