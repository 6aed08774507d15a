#pragma once

// Looking into a model without running it.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnxrun/model.hpp"

namespace onnxrun {

struct ValueOutline {
  /// Empty for some of the values that optimising makes.
  std::string name;
  /// A tensor's element type, where it is known before running.
  DType dtype = DType::undefined;
  /// Present for a constant.
  std::optional<Shape> shape;
  /// True for a constant that an enclosing graph or an earlier value has too.
  bool repeated = false;
  /// As far as it can be inferred, with free axes named as in the model's inputs.
  ValueType type;
};

struct NodeOutline;

struct GraphOutline {
  /// An optional input or output that is left out.
  static constexpr int kLeftOut = -1;

  std::vector<ValueOutline> values;
  /// In the order in which they run, with the model's functions expanded.
  std::vector<NodeOutline> nodes;
  /// Like a node's, these are positions in `values`.
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct BodyOutline {
  /// The attribute that holds it, such as "then_branch".
  std::string name;
  GraphOutline graph;
};

struct NodeOutline {
  /// Whether optimising made it. Its bodies then hold the nodes that it stands for.
  bool is_fusion() const { return op.starts_with("onnxrun:"); }

  std::string name;
  /// "Neg" in the default domain, otherwise qualified, as in "ai.onnx.ml:Scaler".
  std::string op;
  bool supported = true;
  /// The last `captures` inputs are the outer values that the bodies read. They are also the last
  /// inputs of each body.
  std::vector<int> inputs;
  size_t captures = 0;
  std::vector<int> outputs;
  std::vector<BodyOutline> bodies;
};

struct ONNXRUN_API ModelOutline {
  /// With LoadOptions::optimize, this is the graph that runs, provided that there are no problems.
  /// Otherwise it is the graph as written. Throws only if the graph cannot be read at all.
  static ModelOutline read(const std::filesystem::path& path, const LoadOptions& options = {});
  static ModelOutline read(std::span<const std::byte> bytes, const LoadOptions& options = {});

  Metadata metadata;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  GraphOutline graph;
  /// Why Model::load would refuse the model: each unsupported operator, or else the first fault.
  std::vector<std::string> problems;
  /// What ONNXRUN_OPS must list for a selective build to make and run `graph`, sorted.
  std::vector<std::string> needed_operators;
  /// Where the file breaks ONNX's rules in a way that loading accepts, sorted.
  std::vector<std::string> tolerated;
};

}  // namespace onnxrun
