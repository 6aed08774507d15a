// Without this pass, each node of a 16-bit network would cast its inputs up and its result down.

#include <algorithm>
#include <unordered_map>

#include "ops/common/selection.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/fusions/quantized/passes.hpp"
#include "runtime/passes/simplify.hpp"

namespace onnxrun {
namespace {

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// The operators that do arithmetic, and whose types follow from their inputs alone.
bool computes(const Node& node) {
  if (lists("Cast CastLike BitCast", node.op)) return false;
  return as_elementwise(node) != nullptr || node.op.starts_with("Reduce") ||
         lists(
             "AveragePool BatchNormalization Conv ConvTranspose Einsum Gemm GlobalAveragePool "
             "GlobalMaxPool GroupNormalization InstanceNormalization LayerNormalization LogSoftmax "
             "MatMul MaxPool RMSNormalization Resize SimplifiedLayerNormalization Softmax "
             "com.microsoft:BiasGelu com.microsoft:FastGelu com.microsoft:Gelu "
             "com.microsoft:QuickGelu com.microsoft:SkipLayerNormalization "
             "com.microsoft:SkipSimplifiedLayerNormalization",
             node.op);
}

/// These are widened only if what they read is wide already, so that tables and caches stay small.
bool moves(const Node& node) {
  return lists(
      "Concat DepthToSpace Expand Flatten Gather Pad Reshape Shape Slice Split Squeeze Tile "
      "Transpose Unsqueeze",
      node.op);
}

class Widening {
 public:
  void visit(Editor& editor, Node& node) {
    if (node.schema == nullptr) return;
    const auto narrow = [&](ValueId value) {
      return value != kNoValue && is_half(editor.dtype(value));
    };
    if (std::ranges::none_of(node.inputs, narrow)) return;
    if (node.op == "Cast" && editor.dtype(node.outputs[0]) == DType::float32) {
      const ValueId source = computed(editor, node.inputs[0]);
      if (source != kNoValue) editor.set_input(node, 0, source);
      return;
    }
    const auto stays_narrow = [&](ValueId value) {
      return narrow(value) && computed(editor, value) == kNoValue;
    };
    if (!computes(node) && (!moves(node) || std::ranges::any_of(node.inputs, stays_narrow))) return;
    Node copy = node;
    for (ValueId& input : copy.inputs) {
      if (narrow(input)) input = wide(editor, input);
    }
    const std::vector<ValueId> outputs = node.outputs;
    for (ValueId& output : copy.outputs) {
      if (narrow(output)) output = editor.add_value(DType::float32);
    }
    const Node& made = editor.insert(std::move(copy));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!narrow(outputs[i])) continue;
      const Attributes to{{"to", static_cast<int>(editor.dtype(outputs[i]))}};
      computed_[outputs[i]] = made.outputs[i];
      editor.replace({outputs[i]}, "Cast", {made.outputs[i]}, to);
    }
  }

  /// A product by compressed weights computes in float32 between two Casts.
  void adopt_product(Editor& editor, const Node& cast) {
    const Node* product = cast.op == "Cast" ? editor.producer(cast.inputs[0]) : nullptr;
    if (product != nullptr && product->op == kCompressedMatMul &&
        is_half(editor.dtype(cast.outputs[0]))) {
      computed_[cast.outputs[0]] = cast.inputs[0];
    }
  }

 private:
  /// The float32 result that a value was rounded from, unless the model itself casts it.
  ValueId computed(Editor& editor, ValueId value) const {
    const auto found = computed_.find(value);
    return found != computed_.end() && editor.producer(found->second) ? found->second : kNoValue;
  }

  ValueId wide(Editor& editor, ValueId value) {
    if (const ValueId source = computed(editor, value); source != kNoValue) return source;
    return editor.add("Cast", {value}, {{"to", static_cast<int>(DType::float32)}});
  }

  std::unordered_map<ValueId, ValueId> computed_;
};

}  // namespace

void widen_half_networks(Graph& graph, const Registry& registry) {
  const auto is_half_product = [&](const Node& node) {
    const bool product = node.op == "MatMul" || node.op == "Gemm" || node.op == "Conv";
    return product && is_half(graph.values[node.inputs[0]].dtype);
  };
  if (!registry.has("Cast") || std::ranges::none_of(graph.nodes, is_half_product)) return;
  simplify(graph, registry);
  Editor::sweep(graph, registry,
                [](Editor& editor, Node& node) { compress_weights(editor, node); });
  Widening widening;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    widening.adopt_product(editor, node);
    widening.visit(editor, node);
  });
}

}  // namespace onnxrun
