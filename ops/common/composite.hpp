#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/executor/context.hpp"

namespace onnxrun {

/// Builds an operator from others, in its `prepare`, where types and shapes are known. The
/// operators used are at their newest versions, and must be listed in the row's `needs`.
class Composite {
 public:
  explicit Composite(Prepare& op);

  /// The node's input; kNoValue if it is left out.
  ValueId input(size_t index) const;
  ValueId constant(Tensor tensor);
  ValueId scalar(double value, DType dtype);
  ValueId integers(std::span<const int64_t> values);
  ValueId integers(std::initializer_list<int64_t> values) { return integers(Shape(values)); }

  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  std::vector<ValueId> add_many(size_t outputs, std::string_view op, std::vector<ValueId> inputs,
                                Attributes attributes = {});
  /// Adds a copy of a node that is already bound, on other inputs.
  std::vector<ValueId> add_copy(const Node& node, std::vector<ValueId> inputs);
  ValueId reshape(ValueId value, const Shape& shape);
  ValueId transpose(ValueId value, const Shape& order);
  ValueId slice(ValueId value, int64_t axis, int64_t first, int64_t last, int64_t step = 1);
  /// Cast, which every operator may use without listing it.
  ValueId cast(ValueId value, DType dtype);

  /// The kernel that makes `outputs` the node's. Those that the node leaves out are not computed.
  Kernel finish(std::span<const ValueId> outputs);
  Kernel finish(std::initializer_list<ValueId> outputs) {
    return finish(std::span(outputs.begin(), outputs.size()));
  }

 private:
  Prepare& op_;
  Graph graph_;
};

/// The kernel for a node made by Editor::fuse whose assumptions do not hold.
Kernel run_unfused(Prepare& op);

}  // namespace onnxrun
