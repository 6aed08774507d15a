// Rewrites what stands between convolutions, so that whole networks can stay channels-last.

#include <algorithm>
#include <vector>

#include "ops/common/arguments.hpp"
#include "ops/common/channels_last.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/families/pooling/fused.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"
#include "ops/fusions/linear/channel_affine.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/movement/axis_rules.hpp"
#include "ops/fusions/operands.hpp"

namespace onnxrun {
namespace {

void pool_bytes_in_nhwc(Editor& editor, const Node& node) {
  constexpr int64_t kWidestKernel = 16;
  const auto kernel = node.attributes.integers("kernel_shape");
  if (kernel.empty() || kernel.size() > 3 || std::ranges::max(kernel) > kWidestKernel ||
      !editor.registry().has(kQuantizedMaxPool)) {
    return;
  }
  const auto pool = [&](ValueId x) { return editor.add(kQuantizedMaxPool, {x}, node.attributes); };
  editor.redirect(node.outputs[0], add_in_nhwc(editor, node.inputs[0], kernel.size() + 2, pool));
}

void pool_in_nhwc(Editor& editor, Node& node) {
  const bool is_maximum = node.op == "MaxPool";
  if ((!is_maximum && node.op != "AveragePool") || node.output(1) != kNoValue) return;
  if (is_maximum && is_8_bit(editor.dtype(node.inputs[0]))) return pool_bytes_in_nhwc(editor, node);
  const size_t rank = node.attributes.integers("kernel_shape").size() + 2;
  if (rank == 2 || rank > kMaxRank || !computes_in_float(editor, node)) return;
  editor.redirect(node.outputs[0],
                  add_in_nhwc(editor, rank, is_maximum ? kFusedMaxPool : kFusedAveragePool,
                              node.inputs, node.attributes));
}

// A Mul and an Add need no particular layout, and join the elementwise nodes around them.
void lower_batch_normalization(Editor& editor, const Node& node, size_t rank) {
  const Tensor* scale = editor.graph().peek(node.inputs[1]);
  if (scale == nullptr || scale->size() < 2 || editor.dtype(node.inputs[0]) != DType::float32 ||
      !editor.registry().has("Mul") || !editor.registry().has("Add")) {
    return;
  }
  Shape shape = Shape::filled(rank - 1, 1);
  shape[0] = static_cast<int64_t>(scale->size());
  ChannelAffine affine(editor, node.inputs[0], {shape[0], rank - 2, rank});
  if (!affine.absorb(node)) return;
  affine.absorb_readers();
  ValueId scaled = node.inputs[0];
  if (const std::vector<float> scales = affine.scales(); !scales.empty()) {
    scaled = editor.add("Mul", {scaled, editor.constant(Tensor::of<float>(scales, shape))});
  }
  editor.replace({affine.value}, "Add",
                 {scaled, editor.constant(Tensor::of<float>(affine.shifts(), shape))});
}

// Reshape to [batch, groups, channels / groups, spatial...], swap those two, and Reshape back.
void shuffle_in_nhwc(Editor& editor, const Node& split, size_t rank) {
  const Node* swap = editor.only_reader(split.outputs[0], "Transpose");
  if (swap == nullptr || rank >= kMaxRank || !editor.registry().has(kFusedShuffle)) return;
  Shape order = all_axes(rank + 1);
  std::swap(order[1], order[2]);
  const Node* merge = editor.only_reader(swap->outputs[0], "Reshape");
  if (transpose_order(swap) != order || merge == nullptr || merge->inputs[0] != swap->outputs[0] ||
      split.version < 5 || editor.dtype(split.inputs[0]) != DType::float32) {
    return;
  }
  const Shape* merged = editor.shape(merge->outputs[0]);
  if (merged == nullptr || merged->size() != rank) return;

  const Attributes zeros{{"allowzero", split.attributes.integer_or("allowzero", 0) |
                                           merge->attributes.integer_or("allowzero", 0)}};
  const auto shuffle = [&](ValueId image) {
    // The old nodes go between Transposes of their own, to serve if the sizes turn out otherwise.
    ValueId y = editor.transpose(image, to_nchw(rank));
    y = editor.add("Reshape", {y, split.inputs[1]}, split.attributes);
    y = editor.add("Reshape", {editor.transpose(y, order), merge->inputs[1]}, merge->attributes);
    y = editor.transpose(y, to_nhwc(rank));
    editor.fuse({y}, kFusedShuffle, {image, split.inputs[1], merge->inputs[1]}, zeros);
    return y;
  };
  editor.redirect(merge->outputs[0], add_in_nhwc(editor, split.inputs[0], rank, shuffle));
}

void rewrite_for_nhwc(Editor& editor, Node& node, size_t rank) {
  if (node.op == "GlobalAveragePool" || node.op == "GlobalMaxPool") {
    const Shape axes = all_axes(rank).slice(2);
    editor.replace(node.outputs, node.op == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean",
                   {node.inputs[0], editor.integers(axes)});
  } else if (node.op == "LRN" && computes_in_float(editor, node)) {
    editor.redirect(node.outputs[0],
                    add_in_nhwc(editor, rank, kFusedLrn, node.inputs, node.attributes));
  } else if (node.op == "BatchNormalization") {
    lower_batch_normalization(editor, node, rank);
  } else if (node.op == "Reshape" && rank == 4) {
    shuffle_in_nhwc(editor, node, rank);
  }
}

}  // namespace

void prefer_channels_last(Graph& graph, const Registry& registry) {
  // With no Transposes for theirs to cancel, pools choose a layout by their shapes.
  const auto is_transpose = [](const Node& node) { return node.op == "Transpose"; };
  if (std::ranges::none_of(graph.nodes, is_transpose)) return;
  Editor::sweep(graph, registry, &pool_in_nhwc);
  const auto is_image_node = [](const Node& node) {
    return node.op == kFusedConv || node.op == kFusedMaxPool;
  };
  if (std::ranges::none_of(graph.nodes, is_image_node)) return;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    const Shape* image = editor.shape(node.input(0));
    if (image != nullptr && image->size() > 2) rewrite_for_nhwc(editor, node, image->size());
  });
}

}  // namespace onnxrun
