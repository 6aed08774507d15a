#include "commands/jumps.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

struct Jump {
  const NodeOutline* node;
  std::string_view value;
  Deviation before;
  Deviation after;
  double factor;
};

// The relative error that some steps of rounding leave in a value of this type.
double rounding_of(DType dtype) {
  if (dtype == DType::float64) return 1e-15;
  if (dtype == DType::bfloat16) return 1e-2;
  return dtype == DType::float16 ? 1e-3 : 1e-6;
}

// A correct node can raise one kind of error: subtracting near equals the relative one, and scaling
// the absolute one. Only a jump in both counts.
double factor_of(Deviation before, Deviation after, DType dtype) {
  if (after.absolute == 0 || std::isinf(before.absolute)) return 0;
  const double relative = after.relative / std::max(before.relative, rounding_of(dtype));
  return before.absolute == 0 ? relative : std::min(relative, after.absolute / before.absolute);
}

std::vector<Jump> find_jumps(const GraphOutline& graph, std::span<const Comparison> comparisons) {
  std::map<std::string_view, const Comparison*> compared;
  for (const Comparison& comparison : comparisons) compared[comparison.name] = &comparison;
  std::vector<Deviation> deviations(graph.values.size());
  for (const int input : graph.inputs) {
    const auto found = compared.find(graph.values[input].name);
    if (found != compared.end())
      deviations[input] = deviation(found->second->got, found->second->expected);
  }
  std::vector<Jump> jumps;
  for (const NodeOutline& node : graph.nodes) {
    Deviation before;
    for (const int input : node.inputs) {
      if (input != GraphOutline::kLeftOut) before.include(deviations[input]);
    }
    for (const int output : node.outputs) {
      if (output == GraphOutline::kLeftOut) continue;
      // A value that was not compared passes on the error of its inputs.
      deviations[output] = before;
      const auto found = compared.find(graph.values[output].name);
      if (found == compared.end()) continue;
      const auto& [name, got, expected] = *found->second;
      const Deviation after = deviations[output] = deviation(got, expected);
      jumps.push_back({&node, name, before, after, factor_of(before, after, got.dtype())});
    }
  }
  return jumps;
}

}  // namespace

std::string node_text(const NodeOutline& node) {
  return node.name.empty() ? node.op : fmt::format("\"{}\" ({})", node.name, node.op);
}

bool print_jumps(const GraphOutline& graph, std::span<const Comparison> comparisons) {
  // Correct nodes often treble an error.
  constexpr double kLeastFactor = 4;
  constexpr size_t kMostListed = 10;
  std::vector<Jump> jumps = find_jumps(graph, comparisons);
  std::erase_if(jumps, [](const Jump& jump) { return !(jump.factor >= kLeastFactor); });
  if (jumps.empty()) return false;
  std::ranges::stable_sort(jumps, std::greater(), &Jump::factor);
  std::vector<std::vector<std::string>> table{{"jump", "error in", "error out", "node", "value"}};
  for (const Jump& jump : std::span(jumps).first(std::min(jumps.size(), kMostListed))) {
    table.push_back({jump.factor < 1e6 ? fmt::format("{:.0f}x", jump.factor)
                                       : fmt::format("{:.1e}", jump.factor),
                     fmt::format("{:.1e}", jump.before.relative),
                     fmt::format("{:.1e}", jump.after.relative), node_text(*jump.node),
                     std::string(jump.value)});
  }
  print_table(">>><<", table);
  return true;
}

}  // namespace onnxrun::cli
