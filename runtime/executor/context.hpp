#pragma once

// The contract between the executor and operators.

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "onnxrun/value.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/graph/op_row.hpp"

namespace onnxrun {

class Frame;
class Registry;

/// A node with its inputs' types and shapes. Arity, types and attribute types are already checked
/// against the schema; ranks, sizes and attribute values are the operator's to check.
class NodeContext {
 public:
  const Node& node() const { return *node_; }
  const Attributes& attributes() const { return node_->attributes; }
  /// The since-version that the node is bound to.
  int version() const { return node_->version; }

  size_t input_count() const { return node_->inputs.size(); }
  size_t output_count() const { return node_->outputs.size(); }
  bool has_input(size_t input) const { return node_->input(input) != kNoValue; }
  bool has_output(size_t output) const { return node_->output(output) != kNoValue; }

  Value::Kind kind(size_t input) const { return at(input).kind(); }
  DType dtype(size_t input) const { return at(input).dtype(); }
  const Shape& shape(size_t input) const { return at(input).shape(); }
  size_t rank(size_t input) const { return shape(input).size(); }
  /// The number of elements.
  size_t size(size_t input) const { return at(input).tensor().size(); }

 protected:
  friend class Frame;
  const Value& at(size_t input) const { return input < input_count() ? *inputs_[input] : absent(); }
  static const Value& absent();

  const Node* node_ = nullptr;
  Value* const* inputs_ = nullptr;
  Value* const* outputs_ = nullptr;
  Frame* frame_ = nullptr;
  uint32_t step_ = 0;
};

/// What an operator's `prepare` sees. It runs before the node's first run, and again when an
/// input's type or shape, or a value that it has read, changes. It declares the outputs and returns
/// the kernel, or an empty kernel if there is nothing to compute.
class Prepare : public NodeContext {
 public:
  /// An input's elements, for those that decide shapes or the choice of kernel.
  const Tensor& read(size_t input);
  /// The input if it is a constant of the model, otherwise null. It outlives the kernel.
  const Tensor* constant(size_t input) const;

  /// Declares an output. Ignored for one that the node leaves out. An output whose shape is not
  /// known yet, or that is no tensor, is left undeclared and made by the kernel.
  void output(size_t output, DType dtype, const Shape& shape);
  /// Declares that an output is a stretch of an input's elements, so that nothing is copied.
  void view(size_t output, size_t input, const Shape& shape, size_t first_element = 0);
  /// Declares an output of an input's type that has a shape but no elements, as none are read.
  void hollow(size_t output, size_t input, const Shape& shape);
  /// Lets a declared output take over the memory of an input of the same size, if nothing else
  /// needs that input. The first of several offers that qualifies is taken.
  void allow_in_place(size_t output, size_t input);

  /// Constants in the layout that a kernel wants, from the Model's store; see WeightStore::packed.
  /// The result's elements last until the node is prepared again.
  Tensor packed(std::initializer_list<const Tensor*> sources, std::string_view layout,
                FunctionRef<Tensor()> pack);
  /// Likewise for tables that are parsed from the node's attributes and constants, such as trees.
  /// `format` tells apart those of one node.
  template <class Build>
  auto shared(int64_t format, const Build& build) {
    using Data = decltype(build());
    const auto erased = [&]() -> std::shared_ptr<void> { return std::make_shared<Data>(build()); };
    return static_cast<const Data*>(shared_data(format, erased));
  }
  /// Data that this node keeps from run to run in this Session, such as a random generator.
  template <class Build>
  auto state(const Build& build) {
    using Data = decltype(build());
    std::shared_ptr<void>& held = state_holder();
    if (!held) held = std::make_shared<Data>(build());
    return static_cast<Data*>(held.get());
  }
  /// Whether the Session feeds this output back to this input, and nothing else sees the elements
  /// of either. If so, the operator leaves the output undeclared and sets it to a tensor that owns
  /// its memory, which comes back untouched, so its layout is the operator's own affair.
  bool feeds_back(size_t output, size_t input);
  /// A frame for running one of the node's bodies, or a graph that the operator has built.
  std::shared_ptr<Frame> make_frame(const Graph& body);
  std::shared_ptr<Frame> make_frame(Graph&& built);

  const Registry& registry() const;
  size_t threads() const;
  /// The arithmetic operations of one run, for profiles.
  void count_flops(double flops);

 private:
  const void* shared_data(int64_t format, FunctionRef<std::shared_ptr<void>()> build);
  std::shared_ptr<void>& state_holder();
};

/// What a kernel or an `eval` sees. A kernel is not called when it declared all its outputs and
/// they are all empty.
class Run : public NodeContext {
 public:
  const Tensor& input(size_t input) const { return at(input).tensor(); }
  const Value& value(size_t input) const { return at(input); }
  /// An input's elements without a check of their type; null if the input is left out.
  template <class T = std::byte>
  const T* in(size_t input) const {
    return has_input(input) ? reinterpret_cast<const T*>(inputs_[input]->tensor().bytes())
                            : nullptr;
  }
  /// A declared output's elements, uninitialised; null if the output is left out.
  template <class T = std::byte>
  T* out(size_t output) const {
    return has_output(output) ? reinterpret_cast<T*>(outputs_[output]->tensor().bytes()) : nullptr;
  }
  Tensor& output(size_t output) const { return outputs_[output]->tensor(); }

  /// Makes an undeclared output, uninitialised. For one that is left out, the result is a dummy.
  Tensor& allocate(size_t output, DType dtype, const Shape& shape);
  /// Sets an undeclared output. A tensor is copied unless it owns its elements; the tensors in a
  /// sequence or a map must own theirs.
  void set(size_t output, Value value);
  /// An input, moved rather than shared if it is a sequence that nothing else reads, so that
  /// Value::edit_items need not copy.
  Value take(size_t input);

  Workspace& workspace() const;
  ThreadPool& pool() const { return workspace().pool; }
  /// Memory until the kernel returns. A second call invalidates the first.
  template <class T = std::byte>
  T* scratch(uint64_t count) const {
    return workspace().scratch.reserve<T>(count);
  }
};

}  // namespace onnxrun
