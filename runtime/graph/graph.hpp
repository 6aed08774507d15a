#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnxrun/value.hpp"
#include "runtime/graph/attributes.hpp"

namespace onnxrun {

struct OpRow;
struct Schema;
class WeightStore;

/// An index into Graph::values.
using ValueId = int32_t;
/// An optional input or output that is left out.
inline constexpr ValueId kNoValue = -1;

struct Node {
  std::string name;
  /// "Neg" in the default domain, otherwise qualified, as in "ai.onnx.ml:Scaler". The nodes that
  /// passes make are in the domain "onnxrun". A pass removes a node by clearing this.
  std::string op;
  /// The version of the node's domain that its model or function imports.
  int opset = 0;
  /// The last `captures` inputs are the outer values that the node's bodies read. They are also
  /// the last inputs of each body.
  std::vector<ValueId> inputs;
  size_t captures = 0;
  std::vector<ValueId> outputs;
  Attributes attributes;

  // Set by Registry::bind. Our own and custom operators have no schema.
  int version = 0;
  const OpRow* row = nullptr;
  const Schema* schema = nullptr;

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kNoValue; }
};

/// For example `node "head/neg" (Neg, opset 12)`.
std::string describe(const Node& node, const Graph& graph);

/// Whether a bound node, with all that its bodies hold, gives equal outputs for equal inputs.
bool is_repeatable(const Node& node);

/// What is certain about a tensor before it is computed, should computing it succeed.
struct Facts {
  /// See sizes.hpp for sizes that are not known.
  Shape shape;
  /// Null, or its elements. Those of a short list of integers, such as a shape, may be known only
  /// in part, and are then int64 sizes.
  std::shared_ptr<const Tensor> elements = {};
  bool are_elements_known = false;
};

struct ValueDef {
  std::string name;
  /// A tensor's element type, where it is known before running.
  DType dtype = DType::undefined;
  /// Set for a constant. While a model loads, a large one may be an unaligned view of the file.
  std::shared_ptr<Tensor> constant;
  /// Null unless the value is known to be a tensor of a certain rank.
  std::shared_ptr<const Facts> facts;
};

/// Nodes in topological order over values that are each assigned once.
struct Graph {
  std::vector<ValueDef> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// What the file declares for the outputs of a body. A loop that makes no trip has nothing else.
  std::vector<ValueType> output_types;
  /// The Model's store, through which passes pack weights. Null in a graph that an operator built.
  WeightStore* weights = nullptr;

  ValueId add_value(std::string name = {}, DType dtype = DType::undefined);
  ValueId add_constant(Tensor tensor, std::string name = {});

  /// The value's tensor if it is a constant, otherwise null. Copies it out of the file first.
  const Tensor* constant(ValueId value);
  /// The same without the copy, so the elements may be unaligned and are gone after loading. For
  /// looking at a shape, or for packing weights straight from the file.
  const Tensor* peek(ValueId value) const;

  /// The shape of a constant, or what is known of another value's. Null if not even its rank is.
  const Shape* shape(ValueId value) const;
  void set_shape(ValueId value, Shape shape);
};

}  // namespace onnxrun
