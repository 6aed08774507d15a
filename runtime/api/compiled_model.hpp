#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "onnxrun/model.hpp"
#include "runtime/executor/environment.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {

/// A model as its file has it: sorted, with functions expanded, and not yet checked.
struct ParsedModel {
  Graph graph;
  Metadata metadata;
  /// These line up with the graph's. The values of the inputs with a default are constants.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// Where the file breaks ONNX's rules, though its meaning is plain.
  std::vector<std::string> tolerated;
};

/// Throws if the model uses an opset from after this library was made.
void check_opsets(const ParsedModel& model, const Registry& registry);

// Defined in ops/.
void register_operators(Registry& registry);
/// Adds to ParsedModel::tolerated what the nodes, resolved but not yet bound, get away with.
void find_tolerated(const Graph& graph, const Registry& registry, std::vector<std::string>& lines);
void run_passes(Graph& graph, const Registry& registry, bool optimize);
/// What layouts of packed weights depend on in this CPU.
std::string describe_cpu();
// Written by the build.
const char* source_digest();

/// The built-in operators and a program's own.
class Operators {
 public:
  explicit Operators(std::span<const CustomOperator> custom);
  const Registry& registry() const { return registry_; }

 private:
  std::vector<CustomOperator> custom_;
  std::deque<std::string> names_;
  std::vector<OpRow> rows_;
  Registry registry_;
};

struct CompiledModel {
  CompiledModel(ParsedModel parsed, const LoadOptions& options);

  /// The graph for runs that override a default. It takes all the inputs, and is made on first use.
  const Graph& overridable_graph() const;

  Operators operators;
  Metadata metadata;
  std::vector<ValueInfo> inputs;
  /// With inferred shapes, and as the file has them.
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> declared_outputs;
  std::unordered_map<std::string_view, size_t> input_positions;
  std::unordered_map<std::string_view, size_t> output_positions;
  /// For the last inputs. They are empty until overridable_graph() has returned.
  mutable std::vector<Value> defaults;
  /// Takes the inputs without a default; the others are constants, which makes it faster.
  Graph graph;
  mutable WeightStore weights;

 private:
  bool optimize_;
  std::optional<DiskCache> cache_;
  mutable std::mutex mutex_;
  mutable Graph overridable_;
  mutable bool overridable_finished_ = false;
};

/// Hands a message to the options' callback, if there is one.
inline void log(const LoadOptions& options, LogLevel level, std::string_view message) {
  if (options.log) options.log(level, message);
}

}  // namespace onnxrun
