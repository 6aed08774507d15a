// Compares the optimised run with the graph as it is written, or a fast run with an exact one.

#include <set>

#include "commands/commands.hpp"
#include "commands/jumps.hpp"
#include "inputs.hpp"
#include "model_file.hpp"
#include "text.hpp"

namespace onnxrun::cli {
namespace {

std::vector<Comparison> run_both(const Model& model, const Model& reference, const Inputs& inputs) {
  const std::vector<NamedValue> got = inputs.run(model);
  const std::vector<NamedValue> expected = inputs.run(reference);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < got.size(); ++i) {
    comparisons.push_back({got[i].name, got[i].value, expected[i].value});
  }
  return comparisons;
}

// Asking for a value prevents the fusion that would remove it, and could so hide the fault. These
// are the values that lie between fusions.
std::vector<std::string> values_between_fusions(const GraphOutline& written,
                                                const GraphOutline& optimized) {
  std::set<std::string_view> kept;
  std::set<std::string> reading_unnamed;
  for (const NodeOutline& node : optimized.nodes) {
    for (const int output : node.outputs) {
      if (output != GraphOutline::kLeftOut) kept.insert(optimized.values[output].name);
    }
    // A value in another layout has lost its name. It stands for the input of a Conv, say.
    if (node.is_fusion() && !node.inputs.empty() && node.inputs[0] != GraphOutline::kLeftOut &&
        optimized.values[node.inputs[0]].name.empty()) {
      reading_unnamed.insert(node.op.substr(node.op.find(':') + 1));
    }
  }
  for (const NodeOutline& node : written.nodes) {
    if (reading_unnamed.contains(node.op)) kept.insert(written.values[node.inputs.at(0)].name);
  }
  for (const int output : written.outputs) kept.insert(written.values[output].name);
  std::vector<std::string> names;
  for (const ValueOutline& value : written.values) {
    if (!value.name.empty() && kept.erase(value.name) > 0) names.push_back(value.name);
  }
  return names;
}

}  // namespace

bool compare_command(const Options& options) {
  const bool is_fast = options.run.precision == "fast";
  if (options.run.no_optimize && !is_fast) {
    throw UsageError("with --no-optimize and without --precision fast, both runs are the same");
  }
  const ModelFile file =
      ModelFile(options.paths[0], options.run)
          .with(!options.run.no_optimize, is_fast ? Precision::fast : Precision::exact);
  const ModelFile reference = file.with(is_fast && !options.run.no_optimize, Precision::exact);
  const Model model = file.load();
  const Inputs inputs(model, options);

  std::vector<std::vector<std::string>> table{{"output", "error"}};
  size_t differing = 0;
  const std::vector<Comparison> outputs = run_both(model, reference.load(), inputs);
  for (const auto& [name, got, expected] : outputs) {
    const std::string found = difference(got, expected, tolerance_inside_models(options));
    differing += !found.empty();
    table.push_back({name, fmt::format("{:.1e}", deviation(got, expected).relative), found});
  }
  if (differing > 0) {
    const GraphOutline written = file.outline(/*optimized=*/false).graph;
    const std::vector<std::string> names =
        values_between_fusions(written, file.outline(!options.run.no_optimize).graph);
    if (!print_jumps(written, run_both(file.load(names), reference.load(names), inputs))) {
      fmt::print("the error jumps at no node\n");
    }
    fmt::print("\n");
  }
  print_table("<><", table);
  fmt::print("{}: {} matched, {} differed\n",
             is_fast ? "fast against exact" : "optimised against unoptimised",
             outputs.size() - differing, differing);
  return differing == 0;
}

}  // namespace onnxrun::cli
