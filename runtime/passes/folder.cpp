#include "runtime/passes/folder.hpp"

#include <algorithm>

#include "runtime/base/memory_budget.hpp"
#include "runtime/executor/frame.hpp"
#include "runtime/graph/sizes.hpp"

namespace onnxrun {
namespace {

// Beyond doubling its inputs, as a cast may, so many bytes are allowed for a node and for a graph.
constexpr size_t kMaxNodeGrowth = size_t{4} << 20;
constexpr size_t kMaxGraphGrowth = size_t{64} << 20;

// A body might never end, and loading must.
bool can_fold(const Graph& graph, const Node& node) {
  const auto is_known = [&](ValueId input) { return input == kNoValue || graph.peek(input); };
  const auto has_body = [](const Attribute& attribute) { return attribute.graph != nullptr; };
  return std::ranges::all_of(node.inputs, is_known) && node.row->purity != Purity::impure &&
         std::ranges::none_of(node.attributes, has_body);
}

// Of the results whose sizes are known beforehand, as most are.
uint64_t known_bytes(const Graph& graph, const Node& node) {
  uint64_t bytes = 0;
  for (const ValueId output : node.outputs) {
    const Shape* shape = graph.shape(output);
    if (shape && is_known(*shape)) bytes += shape->elements() * size_of(graph.values[output].dtype);
  }
  return bytes;
}

}  // namespace

bool Folder::fold(Editor& editor, Node& node) {
  if (!can_fold(editor.graph(), node)) return false;
  Graph single;
  Node& copy = single.nodes.emplace_back(node);
  size_t allowed = 0;
  for (const Attribute& attribute : node.attributes) allowed += attribute.value.byte_size();
  for (ValueId& input : copy.inputs) {
    if (input == kNoValue) continue;
    const Tensor& tensor = *editor.graph().constant(input);
    allowed += 2 * tensor.byte_size();
    input = single.add_constant(tensor);
  }
  std::vector<ValueId> outputs;
  for (ValueId& output : copy.outputs) {
    if (output == kNoValue) continue;
    outputs.push_back(output);
    single.outputs.push_back(output = single.add_value());
  }

  const size_t room = std::min(kMaxNodeGrowth, kMaxGraphGrowth - growth_);
  if (known_bytes(editor.graph(), node) > allowed + room) return false;

  std::vector<Tensor> results;
  size_t bytes = 0;
  try {
    // For results whose size depends on elements. The factor is for copies and scratch.
    const auto budget =
        std::make_shared<MemoryBudget>(8 * (allowed + kMaxNodeGrowth), MemoryBudget::current());
    const MemoryBudget::Scope charged(budget);
    Frame frame(std::move(single), environment_);
    frame.run();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!frame.output(i).is_tensor()) return false;
      bytes += results.emplace_back(frame.output(i).tensor().to_owned()).byte_size();
    }
  } catch (const Error&) {
    // It may be in a branch that never runs; if it does run, it fails again and says why.
    return false;
  }
  const size_t growth = bytes - std::min(bytes, allowed);
  if (growth > room) return false;
  growth_ += growth;
  if (WeightStore* weights = editor.graph().weights;
      weights && node.outputs.size() == 1 && bytes > 0) {
    std::vector<const Tensor*> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = editor.graph().peek(node.inputs[i]);
    weights->name_result(node, inputs, results[0]);
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    editor.make_constant(outputs[i], std::move(results[i]));
  return true;
}

}  // namespace onnxrun
