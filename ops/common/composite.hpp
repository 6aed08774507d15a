#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/executor/context.hpp"
#include "runtime/graph/builder.hpp"

namespace onnxrun {

/// Builds an operator from others, in its `prepare`, where types and shapes are known. The
/// operators used must be listed in the row's `needs`, but for Cast.
class Composite : public Builder {
 public:
  explicit Composite(Prepare& op);

  /// The node's input; kNoValue if it is left out.
  ValueId input(size_t index) const;
  std::vector<ValueId> inputs() const;

  /// Known for the node's inputs and for constants.
  const Shape* shape(ValueId value) const override;
  Node& insert(Node node) override;
  Node bind(std::string_view op, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
            Attributes attributes) const override;
  ValueId cast(ValueId value, DType dtype) override;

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
