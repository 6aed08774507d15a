#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/graph/graph.hpp"

namespace onnxrun {

class Registry;

/// Adds nodes to the end of a graph, each at its operator's newest version. An Editor adds them in
/// the middle of a pass and a Composite in a `prepare`, so one lowering can serve both.
class Builder {
 public:
  Builder(Graph& graph, const Registry& registry) : graph_(graph), registry_(registry) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  Graph& graph() const { return graph_; }
  const Registry& registry() const { return registry_; }
  /// Undefined if it is not known, and for kNoValue.
  DType dtype(ValueId value) const;
  /// Null if even the rank is not known. Sizes may be unknown; see sizes.hpp.
  virtual const Shape* shape(ValueId value) const { return graph_.shape(value); }

  ValueId add_value(DType dtype = DType::undefined);
  ValueId constant(Tensor tensor);
  ValueId scalar(double value, DType dtype);
  ValueId integers(std::span<const int64_t> values);
  ValueId integers(std::initializer_list<int64_t> values) { return integers(Shape(values)); }

  /// Adds a node and returns its one output.
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> add_many(size_t outputs, std::string_view op, std::vector<ValueId> inputs,
                                Attributes attributes = {});
  /// Adds a copy of a node that is already bound, on other inputs.
  std::vector<ValueId> add_copy(const Node& node, std::vector<ValueId> inputs) {
    return insert(copy(node, std::move(inputs))).outputs;
  }
  /// Adds a node that makes these values. In an Editor their former producers are removed, and with
  /// them whatever only they needed.
  Node& replace(std::vector<ValueId> outputs, std::string_view op, std::vector<ValueId> inputs,
                Attributes attributes = {});
  /// Like replace(), for a node that is already bound.
  virtual Node& insert(Node node);
  /// These two make a node for insert(). A copy has new values for its outputs.
  Node copy(const Node& node, std::vector<ValueId> inputs);
  virtual Node bind(std::string_view op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
                    Attributes attributes) const;

  ValueId reshape(ValueId value, const Shape& shape);
  ValueId transpose(ValueId value, const Shape& order);
  ValueId slice(ValueId value, int64_t axis, int64_t first, int64_t last, int64_t step = 1);
  /// The value itself if it has this type already, or is kNoValue.
  virtual ValueId cast(ValueId value, DType dtype);

 protected:
  virtual void on_new_value() {}

 private:
  Graph& graph_;
  const Registry& registry_;
};

}  // namespace onnxrun
