#include "commands/expect.hpp"

#include <algorithm>
#include <map>

#include "commands/jumps.hpp"
#include "formats/files.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "inputs.hpp"
#include "text.hpp"
#include "values/compare.hpp"
#include "values/declared.hpp"

namespace onnxrun::cli {
namespace {

struct Expectation {
  std::string name;
  /// The bytes of a .npy file.
  Tensor file;
  /// The position of the node that computes it, or -1 for an input or a constant.
  int step = -1;
};

// In the order in which the values are computed.
std::vector<Expectation> read_expectations(const std::string& path, const GraphOutline& graph) {
  std::map<std::string_view, int> steps;
  for (int step = 0; step < std::ssize(graph.nodes); ++step) {
    for (const int output : graph.nodes[step].outputs) {
      if (output != GraphOutline::kLeftOut) steps[graph.values[output].name] = step;
    }
  }
  const Tensor archive = read_file(path);
  std::vector<Expectation> expectations;
  for (const ZipEntry& entry : concerning(path, [&] { return parse_npz(archive); })) {
    const auto found = steps.find(entry.name);
    expectations.push_back({entry.name, entry.file, found == steps.end() ? -1 : found->second});
  }
  if (expectations.empty()) refuse("{} holds no arrays", path);
  std::ranges::stable_sort(expectations, {}, &Expectation::step);
  return expectations;
}

Tensor expected_tensor(const Expectation& expectation, DType dtype) {
  return concerning(fmt::format("the expected \"{}\"", expectation.name), [&] {
    const Tensor saved = parse_npy(expectation.file, dtype);
    return is_convertible(saved.dtype(), dtype) ? converted(saved, dtype) : saved;
  });
}

std::string origin_text(const Expectation& expectation, const GraphOutline& graph) {
  if (expectation.step < 0) return "";
  const NodeOutline& node = graph.nodes[expectation.step];
  return fmt::format(", from {}{}", node.name.empty() ? "" : "node ", node_text(node));
}

}  // namespace

bool check_expectations(const ModelFile& file, const Options& options) {
  const GraphOutline graph = file.outline(/*optimized=*/false).graph;
  const std::vector<Expectation> expectations = read_expectations(options.expect, graph);
  const Model model = file.load(texts_of(expectations, &Expectation::name));
  std::vector<Comparison> comparisons;
  std::string first;
  size_t differing = 0;
  for (const auto& [name, got] : Inputs(model, options).run(model)) {
    const Expectation& expectation = expectations[comparisons.size()];
    comparisons.push_back({name, got, expected_tensor(expectation, got.dtype())});
    const std::string found =
        difference(got, comparisons.back().expected, tolerance_inside_models(options));
    if (found.empty() || differing++ > 0) continue;
    first = escaped(
        fmt::format("the first to differ is \"{}\"{}:", name, origin_text(expectation, graph)));
    first += "\n  " + found + "\n";
  }
  if (differing > 0 && print_jumps(graph, comparisons)) fmt::print("\n");
  fmt::print("{}{} matched, {} differed\n", first, comparisons.size() - differing, differing);
  return differing == 0;
}

}  // namespace onnxrun::cli
