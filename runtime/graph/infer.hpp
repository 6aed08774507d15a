#pragma once

// What a shape rule sees. See sizes.hpp for sizes that are not known.

#include <string_view>

#include "runtime/graph/graph.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {

class Prepare;

/// A node, with what is known of its inputs: everything in `prepare`, and less before a run. A
/// function that takes an Infer also takes a Prepare. It throws only for what is certainly wrong.
class Infer {
 public:
  /// Where the facts of a node's values are kept, if not in a running frame.
  class Source {
   public:
    virtual DType dtype(ValueId value) = 0;
    /// Null if even the rank is unknown.
    virtual const Shape* shape(ValueId value) = 0;
    /// Null unless all of them are known.
    virtual const Tensor* elements(ValueId value) = 0;

   protected:
    ~Source() = default;
  };

  // NOLINTNEXTLINE(google-explicit-constructor): so that `prepare` calls a rule as it is
  Infer(Prepare& op);
  Infer(const Node& node, Source& source) : node_(node), source_(&source) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }
  int version() const { return node_.version; }
  size_t input_count() const { return node_.inputs.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_input(size_t input) const { return node_.input(input) != kNoValue; }
  bool has_output(size_t output) const { return node_.output(output) != kNoValue; }

  /// Undefined if it is not known.
  DType dtype(size_t input) const;
  /// Only a rule that sets Rules::any_rank needs to ask.
  bool has_rank(size_t input) const;
  const Shape& shape(size_t input) const;
  size_t rank(size_t input) const { return shape(input).size(); }
  /// The number of elements, which may be unknown.
  int64_t count(size_t input) const { return count_of(shape(input)); }

  /// Whether read() has an input's elements. True also if it is left out.
  bool is_known(size_t input) const;
  const Tensor& read(size_t input) const;
  /// Whether list() has at least the length of an input. True also if it is left out.
  bool has_list(size_t input) const;
  /// The integers of an input that has at most kMaxRank, some of which may be unknown. Without the
  /// input, those of the attribute that it was in the operator's early versions, if any.
  Shape list(size_t input, std::string_view attribute = {}) const;

  /// States an output's type and shape. In `prepare`, this declares the output.
  void output(size_t output, DType dtype, const Shape& shape) const;
  /// The same, where the type follows from the schema. Not for `prepare`.
  void output(size_t index, const Shape& shape) const { output(index, DType::undefined, shape); }

  // The rest is for rules that `prepare` does not call.

  /// States the elements of the first output, once its shape is stated.
  void elements(const Shape& list) const;
  /// States all there is to know of it.
  void elements(const Tensor& tensor) const;
  /// Whether anything is known of the elements of an input that list() could give.
  bool has_elements(size_t input) const;
  /// Infers the facts of one of the node's bodies. `inputs` has the shapes of its first inputs,
  /// with null for an unknown one; those that it captures are seen to.
  const Graph& body(std::string_view attribute, std::span<const Shape* const> inputs = {}) const;

 private:
  friend void infer_facts(Node& node, Graph& graph, bool certain_to_run);

  const Node& node_;
  Prepare* prepare_ = nullptr;
  Source* source_ = nullptr;
  Graph* graph_ = nullptr;
};

/// The rule that the first output has the shape that `kShape` returns, or holds as its `shape`.
/// `kRead` are the inputs that this reads, and so must be known.
template <auto kShape, size_t... kRead>
void shaped(const Infer& op) {
  if (!(op.is_known(kRead) && ...)) return;
  if constexpr (const auto& result = kShape(op); requires { result.shape; }) {
    op.output(0, result.shape);
  } else {
    op.output(0, result);
  }
}

/// The rule that the first output has the first input's shape.
void like_input(const Infer& op);

/// Records what follows about a bound node's outputs without running it. If its inputs certainly
/// do not fit, this throws for a node that is certain to run, and records nothing for another.
void infer_facts(Node& node, Graph& graph, bool certain_to_run = false);
/// The same for all nodes. An error names its node.
void infer_facts(Graph& graph, bool certain_to_run = false);

}  // namespace onnxrun
