// The passes, in the order in which they run.

#include <algorithm>

#include "ops/common/selection.hpp"
#include "ops/fusions/dropout.hpp"
#include "ops/fusions/elementwise_chains.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/lower.hpp"
#include "ops/fusions/movement/passes.hpp"
#include "ops/fusions/phase.hpp"
#include "ops/fusions/quantized/passes.hpp"
#include "ops/fusions/rounding.hpp"
#include "ops/fusions/simplify.hpp"
#include "ops/fusions/transformer/passes.hpp"
#include "runtime/api/compiled_model.hpp"
#include "runtime/passes/editor.hpp"

namespace onnxrun {
namespace {

struct Stage {
  Pass pass = nullptr;
  /// The pass is skipped for a graph that has none of these operators, and left out of a build
  /// that has none. With none listed, it always runs.
  std::string_view triggers = "";  // NOLINT(readability-redundant-string-init): for GCC 12
  /// Whether it also runs on a graph that is not to be optimised.
  bool mends = false;
};

constexpr Stage kStages[] = {
    {mend_phases, "STFT DFT", true},
    {lower_operators},
    {share_tied_embeddings, "MatMul"},
    {fuse_quantized,
     "DequantizeLinear onnxrun:IntegerMatMul onnxrun:IntegerConv com.microsoft:MatMulNBits"},
    {widen_half_networks, "MatMul Gemm Conv"},
    {simplify},
    {remove_idle_dropouts, "Dropout"},
    // Again, for the nodes of which too little was known at first.
    {lower_operators},
    {recognize_embeddings, "Equal"},
    {recognize_activations, "Erf Tanh Sigmoid"},
    {recognize_attention, "Softmax"},
    {allow_winograd, "Conv ConvTranspose"},
    {pack_weights, "Conv ConvTranspose MatMul Gemm"},
    {allow_rounding, kRoundingOps},
    {prefer_channels_last, "onnxrun:Conv MaxPool AveragePool"},
    {cancel_transposes, "Transpose"},
    {recognize_normalizations, "ReduceMean GlobalAveragePool"},
    {fuse_epilogues, "onnxrun:Conv onnxrun:MatMul"},
    {hollow_moves, "Shape Size"},
    {fuse_moves, "Transpose Reshape Slice Gather Expand Concat"},
    {fuse_elementwise_chains},
    {fuse_chain_epilogues, "onnxrun:Conv onnxrun:MatMul"},
    {concatenate_in_place, "onnxrun:Conv"},
};

constexpr bool is_in_build(const Stage& stage) {
  const auto triggers = [&](std::string_view op) { return lists(stage.triggers, op); };
  return stage.triggers.empty() || kSelectedOps.empty() ||
         std::ranges::any_of(kSelectedOps, triggers);
}

constexpr auto kBuiltStages = [] {
  std::array<Stage, std::ranges::count_if(kStages, is_in_build)> stages{};
  std::ranges::copy_if(kStages, stages.begin(), is_in_build);
  return stages;
}();

// The operators in a graph, each once, since there are far fewer of them than of nodes.
std::vector<std::string_view> operators_in(const Graph& graph) {
  std::vector<const OpRow*> rows;
  std::vector<std::string_view> names;
  for (const Node& node : graph.nodes) {
    if (std::ranges::find(rows, node.row) != rows.end()) continue;
    rows.push_back(node.row);
    // A program's own operator has been renamed.
    if (node.op == node.row->name) names.push_back(node.row->name);
  }
  return names;
}

}  // namespace

void run_passes(Graph& graph, const Registry& registry, bool optimize) {
  std::vector<std::string_view> present = operators_in(graph);
  for (const Stage& stage : kBuiltStages) {
    const auto triggers = [&](std::string_view op) { return lists(stage.triggers, op); };
    if (!optimize && !stage.mends) continue;
    if (!stage.triggers.empty() && std::ranges::none_of(present, triggers)) continue;
    stage.pass(graph, registry);
    present = operators_in(graph);
  }
  for (Node& node : graph.nodes) {
    // The body of a node that a pass made is to stay as it is.
    if (node.schema == nullptr) continue;
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph) run_passes(attribute.edit_body(), registry, optimize);
    }
  }
}

}  // namespace onnxrun
