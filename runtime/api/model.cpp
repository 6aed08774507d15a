#include <algorithm>
#include <cstdlib>

#include "runtime/api/compiled_model.hpp"
#include "runtime/api/constants.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/base/fail.hpp"
#include "runtime/base/paths.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/order.hpp"

namespace onnxrun {
namespace {

void select_outputs(ParsedModel& model, std::span<const std::string> names) {
  Graph& graph = model.graph;
  std::unordered_map<std::string_view, ValueId> by_name;
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    by_name.emplace(graph.values[value].name, value);
  }
  std::vector<ValueInfo> infos;
  graph.outputs.clear();
  for (const std::string& name : names) {
    const auto found = by_name.find(name);
    require(!name.empty() && found != by_name.end(), ErrorCode::invalid_argument,
            "the graph has no value named \"{}\"", name);
    graph.outputs.push_back(found->second);
    const auto declared = std::ranges::find(model.outputs, name, &ValueInfo::name);
    infos.push_back(declared != model.outputs.end() ? *declared : ValueInfo{name});
  }
  model.outputs = std::move(infos);
}

bool uses_domain(const Graph& graph, std::string_view domain) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return domain_of(node.op) == domain ||
           std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
             return attribute.graph && uses_domain(*attribute.graph, domain);
           });
  });
}

void check_support(ParsedModel& model, const Registry& registry) {
  check_opsets(model, registry);
  const std::vector<std::string> problems = find_unsupported(model.graph, registry);
  if (problems.empty()) return;
  if (problems.size() == 1) fail(ErrorCode::not_implemented, "{}", problems[0]);
  std::string list;
  for (const std::string& problem : problems) list += "\n  " + problem;
  fail(ErrorCode::not_implemented, "{} operators are not supported:{}", problems.size(), list);
}

// Passes know operators by name, and must not take a program's own for the built-in one.
void rename_overridden(Graph& graph, const Registry& registry) {
  for (Node& node : graph.nodes) {
    if (registry.is_overridden(node)) node.op.insert(0, "custom:");
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph) rename_overridden(*attribute.graph, registry);
    }
  }
}

void set_store(Graph& graph, WeightStore& weights) {
  graph.weights = &weights;
  for (Node& node : graph.nodes) {
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph) set_store(*attribute.graph, weights);
    }
  }
}

std::filesystem::path cache_folder(const LoadOptions& options) {
  const char* from_environment = std::getenv("ONNXRUN_CACHE");
  return options.cache.empty() && from_environment != nullptr ? from_environment : options.cache;
}

Precision precision_of(const LoadOptions& options) {
  const char* from_environment = std::getenv("ONNXRUN_PRECISION");
  const bool is_set = from_environment != nullptr && *from_environment != 0;
  return options.precision ? *options.precision
         : is_set          ? precision_named(from_environment)
                           : Precision::exact;
}

void log_cache_use(const DiskCache& cache, const LoadOptions& options) {
  const std::string folder = to_utf8(cache_folder(options));
  log(options, LogLevel::info,
      fmt::format("the cache {} had {} tensors, and {} were added", folder, cache.hits.load(),
                  cache.writes.load()));
  if (cache.failed_writes > 0)
    log(options, LogLevel::warning, "cannot write to the cache " + folder);
}

std::optional<size_t> position_in(const std::unordered_map<std::string_view, size_t>& positions,
                                  std::string_view name) {
  const auto found = positions.find(name);
  return found == positions.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Precision precision_named(std::string_view name) {
  require(name == "exact" || name == "fast", ErrorCode::invalid_argument,
          "the precision (or ONNXRUN_PRECISION) must be \"exact\" or \"fast\", not \"{}\"", name);
  return name == "fast" ? Precision::fast : Precision::exact;
}

void check_opsets(const ParsedModel& model, const Registry& registry) {
  for (const auto& [domain, opset] : model.metadata.opsets) {
    // ONNX's own domains may redefine any operator in a later opset.
    const bool is_onnx = domain.empty() || domain.starts_with("ai.onnx.");
    const int newest = is_onnx ? registry.newest_opset(domain) : 0;
    const bool matters = newest > 0 && opset > newest && uses_domain(model.graph, domain);
    require(!matters, ErrorCode::not_implemented,
            "the model uses opset {} of {}, but the newest known is {}", opset,
            domain.empty() ? "ai.onnx" : domain, newest);
  }
}

CompiledModel::CompiledModel(ParsedModel parsed, const LoadOptions& options)
    : operators(options.custom_operators), optimize_(options.optimize) {
  weights.allow_rounding(precision_of(options) == Precision::fast);
  if (!options.outputs.empty()) select_outputs(parsed, options.outputs);
  check_support(parsed, operators.registry());
  graph = std::move(parsed.graph);
  check_graph(graph, operators.registry());
  rename_overridden(graph, operators.registry());
  const size_t nodes_in_file = graph.nodes.size();
  remove_dead_code(graph);
  if (const std::filesystem::path folder = cache_folder(options); !folder.empty()) {
    weights.use_cache(cache_.emplace(folder, source_digest() + describe_cpu()));
  }
  set_store(graph, weights);

  metadata = std::move(parsed.metadata);
  inputs = std::move(parsed.inputs);
  outputs = std::move(parsed.outputs);
  input_positions.reserve(inputs.size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    input_positions.emplace(inputs[input].name, input);
    if (inputs[input].has_default) defaults.emplace_back();
  }
  for (size_t output = 0; output < outputs.size(); ++output) {
    output_positions.emplace(outputs[output].name, output);
  }
  if (!defaults.empty()) {
    overridable_ = graph;
    graph.inputs.resize(inputs.size() - defaults.size());
  }
  const Signature signature(inputs);
  signature.infer(graph);
  declared_outputs = outputs;
  signature.complete(graph, metadata, outputs);
  run_passes(graph, operators.registry(), optimize_);
  keep_constants(graph, weights);
  weights.drop_unused();
  if (!defaults.empty()) set_constants_aside(overridable_, graph, weights);
  if (cache_) log_cache_use(*cache_, options);
  log(options, LogLevel::info,
      std::to_string(nodes_in_file) + " nodes in the model, " + std::to_string(graph.nodes.size()) +
          " to run");
}

const Graph& CompiledModel::overridable_graph() const {
  const ForkGuard no_fork;
  const std::lock_guard lock(mutex_);
  if (!overridable_finished_) {
    Graph finished = overridable_;
    const auto with_defaults = std::span(finished.inputs).last(defaults.size());
    for (size_t input = 0; input < defaults.size(); ++input) {
      // No node reads a default that has lost its constant.
      const std::shared_ptr<Tensor> initial =
          std::move(finished.values[with_defaults[input]].constant);
      if (initial) defaults[input] = *initial;
    }
    Signature(inputs).infer(finished);
    run_passes(finished, operators.registry(), optimize_);
    overridable_ = std::move(finished);
    overridable_finished_ = true;
  }
  return overridable_;
}

std::span<const ValueInfo> Model::inputs() const { return compiled_->inputs; }
std::span<const ValueInfo> Model::outputs() const { return compiled_->outputs; }
const Metadata& Model::metadata() const { return compiled_->metadata; }

std::optional<size_t> Model::input_position(std::string_view name) const {
  return position_in(compiled_->input_positions, name);
}

std::optional<size_t> Model::output_position(std::string_view name) const {
  return position_in(compiled_->output_positions, name);
}

}  // namespace onnxrun
