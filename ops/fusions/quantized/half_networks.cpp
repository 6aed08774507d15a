// Without this pass, each node of a 16-bit network would cast its inputs up and its result down.
//
// A value has one meaning for all its readers. They get its unrounded float32 form only if none of
// them could tell; otherwise all get it as the graph says, or x < x might come out true.

#include <algorithm>
#include <unordered_map>

#include "ops/common/widened.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/quantized/passes.hpp"
#include "ops/fusions/simplify.hpp"

namespace onnxrun {
namespace {

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// What the readers of a value need of it.
enum class Need : uint8_t {
  /// Only that it is close.
  nothing,
  /// That it is rounded, since the caller sees it or a copy of it.
  rounding,
  /// Also that the elementwise steps before it are, since it is compared, or cut to an integer.
  exactness,
};

bool keeps_numbers(Role role) { return role != Role::other && role != Role::computes; }

Need need_of_results(const Node& node, const std::vector<Need>& needs) {
  Need need = Need::nothing;
  for (const ValueId output : node.outputs) {
    if (output != kNoValue) need = std::max(need, needs[output]);
  }
  return need;
}

/// Whether a node does arithmetic whose rounding is free. The order of a long sum always is.
bool may_round_freely(const Node& node, Need results) {
  return role_of(node) == Role::computes && (results != Need::exactness || !as_elementwise(node));
}

Need need_of_operands(const Node& node, const Graph& graph, Need results) {
  // Rounding makes no NaN, and PyTorch asks for those in the middle of attention.
  if (!reads_elements(&node) || node.op == "IsNaN") return Need::nothing;
  const auto is_real = [&](ValueId value) {
    return value == kNoValue || is_float(graph.values[value].dtype);
  };
  if (!std::ranges::all_of(node.outputs, is_real)) return Need::exactness;
  if (node.op == "Cast") {
    const bool narrows =
        size_of(graph.values[node.outputs[0]].dtype) < size_of(graph.values[node.inputs[0]].dtype);
    return narrows && results == Need::rounding ? Need::nothing : results;
  }
  if (keeps_numbers(role_of(node))) return results;
  return may_round_freely(node, results) ? Need::nothing : Need::exactness;
}

std::vector<Need> find_needs(const Graph& graph) {
  std::vector<Need> needs(graph.values.size());
  for (const ValueId output : graph.outputs) needs[output] = Need::rounding;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Need need = need_of_operands(*node, graph, need_of_results(*node, needs));
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) needs[input] = std::max(needs[input], need);
    }
  }
  return needs;
}

/// Whether a node moves the elements of a key or value cache on their way to a product. The Cast is
/// then best made first, where the cache can stand in for it.
bool moves_cache(const Editor& editor, const Node& node, Need results) {
  const Role role = role_of(node);
  if ((role != Role::moves && role != Role::reshapes) || results != Need::nothing) return false;
  const ValueId source = node.inputs[0];
  return is_half(editor.dtype(source)) && editor.is_output(source) &&
         editor.producer(source, "Concat") != nullptr;
}

class Widening {
 public:
  explicit Widening(const Graph& graph) : needs_(find_needs(graph)) {}

  void visit(Editor& editor, Node& node) {
    if (node.schema == nullptr) return;
    const auto is_narrow = [&](ValueId value) { return is_half(editor.dtype(value)); };
    const auto unrounded = [&](ValueId value) {
      const auto found = unrounded_.find(value);
      return found != unrounded_.end() ? found->second : value;
    };
    if (node.op == "Cast") {
      // A product by packed weights has computed in float32 already.
      const Node* source = editor.producer(node.inputs[0]);
      if (source != nullptr && (source->op == kFusedMatMul || source->op == kCompressedMatMul) &&
          is_narrow(node.outputs[0]) && needs_[node.outputs[0]] == Need::nothing) {
        unrounded_[node.outputs[0]] = node.inputs[0];
      }
      if (unrounded_.contains(node.inputs[0])) editor.set_input(node, 0, unrounded(node.inputs[0]));
      return;
    }
    // What only moves or picks numbers stays narrow if they are, so tables and caches stay small.
    const auto is_unrounded = [&](ValueId value) { return unrounded_.contains(value); };
    const Need need = need_of_results(node, needs_);
    const bool widens =
        may_round_freely(node, need)
            ? std::ranges::any_of(node.inputs, is_narrow)
            : std::ranges::any_of(node.inputs, is_unrounded) || moves_cache(editor, node, need);
    if (!widens) return;

    std::vector<ValueId> inputs = node.inputs;
    std::ranges::transform(inputs, inputs.begin(), unrounded);
    const std::vector<ValueId> outputs = node.outputs;
    const std::vector<ValueId> results = insert_between_casts(
        editor, editor.copy(node, inputs),
        [&](size_t i) { return is_narrow(inputs[i]) ? DType::float32 : DType::undefined; },
        [&](size_t i) {
          return is_narrow(outputs[i]) ? editor.dtype(outputs[i]) : DType::undefined;
        });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == kNoValue) continue;
      const Node* cast = editor.producer(results[i], "Cast");
      if (cast != nullptr && needs_[outputs[i]] == Need::nothing)
        unrounded_[results[i]] = cast->inputs[0];
      editor.redirect(outputs[i], results[i]);
    }
  }

 private:
  const std::vector<Need> needs_;
  /// The float32 result that a value was rounded from, where its readers may have that instead.
  std::unordered_map<ValueId, ValueId> unrounded_;
};

}  // namespace

void widen_half_networks(Graph& graph, const Registry& registry) {
  const auto is_half_product = [&](const Node& node) {
    const bool product = node.op == "MatMul" || node.op == "Gemm" || node.op == "Conv";
    return product && is_half(graph.values[node.inputs[0]].dtype);
  };
  if (!registry.has("Cast") || std::ranges::none_of(graph.nodes, is_half_product)) return;
  simplify(graph, registry);
  // These weights are packed as they are, before they could be widened with the rest.
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (is_half_product(node)) pack_product(editor, node);
  });
  Widening widening(graph);
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) { widening.visit(editor, node); });
}

}  // namespace onnxrun
