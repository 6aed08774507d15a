#pragma once

// The one place where nodes are checked against their schemas.

#include <string>
#include <vector>

#include "onnxrun/value.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// Returns what `work` does, and puts the node's name in front of its errors.
template <class Work>
auto naming(const Node& node, const Graph& graph, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", describe(node, graph), error.what());
  }
}

/// A line for each operator, in the graph or its bodies, that has no kernel.
std::vector<std::string> find_unsupported(Graph& graph, const Registry& registry);

/// Binds every node, and checks and infers element types as far as they are known.
void check_graph(Graph& graph, const Registry& registry);

/// What a type check needs to know of a value. `none` stands for anything that is not known.
struct TypeTag {
  Value::Kind kind = Value::Kind::none;
  DType dtype = DType::undefined;
};

/// Throws unless a bound node's schema allows the types of its inputs.
void check_input_types(const Node& node, const Registry& registry,
                       FunctionRef<TypeTag(size_t input)> type_of);
/// The same, for as much as its graph knows of them.
void check_input_types(const Node& node, const Registry& registry, const Graph& graph);

/// Records the element types of a bound node's outputs, where they follow without running it.
void infer_types(const Node& node, Graph& graph);

}  // namespace onnxrun
