// Packs weights while the model loads, straight from the file, so that their source is dropped.

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/common/channels_last.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/fusions/linear/channel_affine.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/kernels/gemm/panels.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/graph/sizes.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/file_view.hpp"
#include "runtime/values/weight_pages.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {
namespace {

// Float32 weights stay where they are, and may be unaligned.
Tensor as_floats(const Tensor& weights) {
  if (weights.dtype() == DType::float32) return weights;
  return cast_tensor(is_file_view(weights) ? copy_out_of_file(weights) : weights, DType::float32);
}

Tensor view_of(std::span<const float> scales) { return Tensor::view(scales, {std::ssize(scales)}); }

ValueId add_bias(Editor& editor, const ChannelAffine& affine) {
  const std::vector<float> shifts = affine.shifts();
  if (shifts.empty()) return kNoValue;
  return editor.constant(Tensor::of<float>(shifts, {std::ssize(shifts)}));
}

void pack_product(Editor& editor, const Node& node) {
  Graph& graph = editor.graph();
  const Tensor* matrix = graph.peek(node.inputs[1]);
  if (matrix == nullptr || matrix->rank() != 2 || matrix->size() == 0) return;
  const bool takes_matrix = node.op == "Gemm" && node.version < 29;
  const bool transposed = node.attributes.integer_or("transB", 0) != 0;
  const size_t depth = matrix->shape()[transposed ? 1 : 0];
  const size_t columns = matrix->shape()[transposed ? 0 : 1];
  // A single column would fill one lane of each vector.
  if (columns == 1 || node.attributes.integer_or("transA", 0) != 0) return;

  const Shape* result = editor.shape(node.outputs[0]);
  const Channels channels{static_cast<int64_t>(columns), 0, result != nullptr ? result->size() : 1};
  ChannelAffine affine(editor, node.outputs[0], channels);
  const float alpha = node.attributes.real_or("alpha", 1);
  if (!std::isnormal(alpha)) return;
  affine.multiply(alpha);
  if (node.input(2) != kNoValue) {
    const Tensor* c = graph.constant(node.inputs[2]);
    if (c == nullptr || !channels.fits(c->shape())) return;
    const float beta = node.attributes.real("beta");
    if (beta != 0) affine.add(*c, beta);
  }
  affine.absorb_readers();

  const ValueId packed = pack_matrix(editor, node.inputs[1], transposed, affine.scales());
  Attributes attributes{{"depth", static_cast<int64_t>(depth)},
                        {"columns", static_cast<int64_t>(columns)}};
  if (takes_matrix) attributes.set({"rank", 2});
  editor.redirect(affine.value, add_in_float(editor, kFusedMatMul,
                                             {node.inputs[0], packed, add_bias(editor, affine)},
                                             std::move(attributes)));
}

// Turns a Pad of the image with zeros into pads of the convolution, and returns the new input.
ValueId absorb_pad(Editor& editor, ValueId input, size_t rank, Attributes& attributes) {
  const Node* pad = editor.producer(input, "Pad");
  if (pad == nullptr || pad->version < 2 || pad->input(3) != kNoValue ||
      pad->attributes.text("mode") != "constant" || pad->attributes.real_or("value", 0) != 0 ||
      attributes.text("auto_pad").starts_with("SAME")) {
    return input;
  }
  Graph& graph = editor.graph();
  if (pad->input(2) != kNoValue) {
    const Tensor* value = graph.constant(pad->inputs[2]);
    if (value == nullptr || value->size() != 1 || to_real(*value) != 0) return input;
  }
  const Tensor* list =
      pad->version < 11 ? &pad->attributes.find("pads")->value : graph.constant(pad->inputs[1]);
  if (list == nullptr || list->rank() != 1 || list->size() != 2 * rank) return input;

  constexpr int64_t kMaxPad = 1 << 20;
  const std::vector<int64_t> extra = to_integers(*list);
  std::vector<int64_t> pads(2 * (rank - 2));
  if (attributes.text("auto_pad") != "VALID")
    std::ranges::copy(attributes.integers("pads"), pads.begin());
  for (size_t i = 0; i < extra.size(); ++i) {
    const size_t axis = i % rank;
    if (extra[i] < 0 || extra[i] > (axis < 2 ? 0 : kMaxPad)) return input;
    if (axis >= 2) pads[i / rank * (rank - 2) + axis - 2] += extra[i];
  }
  attributes.erase("auto_pad");
  attributes.set({"pads", std::span<const int64_t>(pads)});
  return pad->inputs[0];
}

void pack_convolution(Editor& editor, const Node& node) {
  Graph& graph = editor.graph();
  const bool transposed = node.op == "ConvTranspose";
  Attributes attributes = node.attributes;
  attributes.set({"transposed", transposed ? 1 : 0});
  const Tensor* filter = graph.peek(node.inputs[1]);
  if (filter == nullptr || filter->size() == 0) return;
  const Shape shape = filter->shape();
  const ValueId bias = node.input(2);
  const Tensor* constant_bias = bias == kNoValue ? nullptr : graph.constant(bias);
  if (bias != kNoValue && constant_bias == nullptr) return;
  const ConvWeights weights =
      naming(node, graph, [&] { return ConvWeights(attributes, shape, transposed); });
  if (constant_bias != nullptr && constant_bias->shape() != Shape{weights.results}) return;

  const size_t rank = shape.size();
  ChannelAffine affine(editor, node.outputs[0], {weights.results, rank - 2, rank});
  if (constant_bias != nullptr) affine.add(*constant_bias);
  affine.absorb_readers();
  const std::vector<float> scales = affine.scales();
  const Tensor scale_tensor = view_of(scales);
  Tensor packed = graph.weights->packed({filter, &scale_tensor}, weights.layout(), [&] {
    return weights.packed(as_floats(*filter), scales.empty() ? nullptr : scales.data());
  });

  const Shape* image = editor.shape(node.inputs[0]);
  if (image == nullptr || image->size() != rank || !is_known(image->slice(2)))
    attributes.set({"sizes_vary", 1});
  attributes.set({"filter_shape", std::span<const int64_t>(shape)});
  const ValueId input =
      transposed ? node.inputs[0] : absorb_pad(editor, node.inputs[0], rank, attributes);
  editor.redirect(affine.value,
                  add_in_nhwc(editor, rank, kFusedConv,
                              {input, editor.constant(std::move(packed)), add_bias(editor, affine)},
                              std::move(attributes)));
}

}  // namespace

ValueId pack_matrix(Editor& editor, ValueId value, bool transposed, std::span<const float> scales) {
  const Tensor& matrix = *editor.graph().peek(value);
  const size_t depth = matrix.shape()[transposed ? 1 : 0];
  const size_t columns = matrix.shape()[transposed ? 0 : 1];
  const auto pack = [&] {
    const Tensor floats = as_floats(matrix);
    Tensor panels = allocate_weights(DType::float32, packed_size(depth, columns));
    pack_in_pieces({.data = floats.bytes(),
                    .depth = depth,
                    .columns = columns,
                    .depth_stride = transposed ? 1 : columns,
                    .column_stride = transposed ? depth : 1,
                    .column_scales = scales.empty() ? nullptr : scales.data()},
                   panels.data<float>().data(),
                   [&](std::span<const std::byte> piece) { evict_from_memory(floats, piece); });
    return panels;
  };
  const Tensor scale_tensor = view_of(scales);
  const char* layout = transposed ? "GEMM panels, transposed" : "GEMM panels";
  return editor.constant(editor.graph().weights->packed({&matrix, &scale_tensor}, layout, pack));
}

void pack_weights(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    const bool is_product = node.op == "MatMul" || node.op == "Gemm";
    if (!is_product && node.op != "Conv" && node.op != "ConvTranspose") return;
    if (!computes_in_float(editor, node)) return;
    if (!is_product) return pack_convolution(editor, node);
    if (registry.has(kFusedMatMul)) pack_product(editor, node);
  });
}

}  // namespace onnxrun
