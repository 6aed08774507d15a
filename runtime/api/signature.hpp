#pragma once

// From the types that a model declares to the facts of its graph, and back.

#include <span>

#include "onnxrun/model.hpp"
#include "runtime/graph/graph.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {

/// The shapes of a model's inputs, in the form that facts have. Every run checks them, unlike those
/// that a file gives for other values.
class Signature {
 public:
  explicit Signature(std::span<const ValueInfo> inputs);

  /// Infers the facts of a checked graph. Throws for a mismatch that every run would meet.
  void infer(Graph& graph) const;
  /// The same without an error, for a graph with nodes that never run.
  void infer_leniently(Graph& graph) const;

  /// What is known of a value, with free axes named as in the inputs.
  ValueType type_of(const Graph& graph, ValueId value, DType declared = {}) const;
  /// Completes what a file declares for its outputs, and corrects what is certainly stale.
  void complete(const Graph& graph, const Metadata& metadata, std::span<ValueInfo> outputs) const;

 private:
  void declare(Graph& graph) const;

  SizeNames names_;
  std::vector<std::optional<Shape>> shapes_;
  bool has_defaults_ = false;
};

}  // namespace onnxrun
