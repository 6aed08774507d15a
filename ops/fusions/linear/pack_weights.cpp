// Packs weights while the model loads, straight from the file, so that their source is dropped.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "ops/common/channels_last.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/convolution/weights.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "ops/families/linear/fused.hpp"
#include "ops/fusions/linear/channel_affine.hpp"
#include "ops/fusions/linear/passes.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/kernels/conv/filters.hpp"
#include "runtime/values/convert.hpp"
#include "runtime/values/file_view.hpp"

namespace onnxrun {
namespace {

// Matrices that several nodes use unscaled are packed once, by value and by whether transposed.
using PackedMatrices = std::map<std::pair<ValueId, bool>, ValueId>;

Tensor float_weights(Graph& graph, ValueId value) {
  if (graph.values[value].dtype == DType::float32) return *graph.peek(value);
  return cast_tensor(*graph.constant(value), DType::float32);
}

ValueId add_bias(Editor& editor, const ChannelAffine& affine) {
  const std::vector<float> shifts = affine.shifts();
  if (shifts.empty()) return kNoValue;
  return editor.constant(Tensor::of<float>(shifts, {std::ssize(shifts)}));
}

void pack_product(Editor& editor, const Node& node, PackedMatrices& known) {
  Graph& graph = editor.graph();
  const Tensor* matrix = graph.peek(node.inputs[1]);
  if (matrix == nullptr || matrix->rank() != 2 || matrix->size() == 0) return;
  const bool takes_matrix = node.op == "Gemm" && node.version < 29;
  const bool transposed = node.attributes.integer_or("transB", 0) != 0;
  const size_t depth = matrix->shape()[transposed ? 1 : 0];
  const size_t columns = matrix->shape()[transposed ? 0 : 1];
  // A single column would fill one lane of each vector.
  if (columns == 1 || node.attributes.integer_or("transA", 0) != 0) return;

  ChannelAffine affine(editor, node.outputs[0], columns, 0, takes_matrix ? 2 : 0);
  const float alpha = node.attributes.real_or("alpha", 1);
  if (!std::isnormal(alpha)) return;
  affine.multiply(alpha);
  if (node.input(2) != kNoValue) {
    const Tensor* c = graph.constant(node.inputs[2]);
    if (c == nullptr || !affine.is_per_channel(c->shape())) return;
    const float beta = node.attributes.real("beta");
    if (beta != 0) affine.add(*c, beta);
  }
  affine.absorb_readers();

  const std::vector<float> scales = affine.scales();
  const auto found = known.find({node.inputs[1], transposed});
  ValueId packed = scales.empty() && found != known.end() ? found->second : kNoValue;
  if (packed == kNoValue) {
    const Tensor weights = float_weights(graph, node.inputs[1]);
    packed = editor.constant(
        pack_matrix(weights, {.depth = depth,
                              .columns = columns,
                              .depth_stride = transposed ? 1 : columns,
                              .column_stride = transposed ? depth : 1,
                              .column_scales = scales.empty() ? nullptr : scales.data()}));
    if (scales.empty()) known[{node.inputs[1], transposed}] = packed;
  }
  Attributes attributes{{"depth", static_cast<int64_t>(depth)},
                        {"columns", static_cast<int64_t>(columns)}};
  attributes.set({takes_matrix ? "rank" : "least_rank",
                  static_cast<int64_t>(takes_matrix ? 2 : affine.least_rank)});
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
  std::optional<ConvWeights> weights;
  try {
    weights.emplace(attributes, shape, transposed);
    if (constant_bias != nullptr) weights->check_bias(constant_bias->shape());
  } catch (const Error&) {
    // The node reports this itself, under its own name.
    return;
  }

  const size_t rank = shape.size();
  ChannelAffine affine(editor, node.outputs[0], weights->results, rank - 2, rank);
  if (constant_bias != nullptr) affine.add(*constant_bias);
  affine.absorb_readers();
  const std::vector<float> scales = affine.scales();
  Tensor packed(DType::float32, {static_cast<int64_t>(packed_size(weights->filters))});
  const Buffer temporary(weights->temporary_size() * sizeof(float));
  weights->pack(float_weights(graph, node.inputs[1]).bytes(),
                scales.empty() ? nullptr : scales.data(), temporary.data<float>(),
                packed.data<float>().data());

  attributes.set({"filter_shape", std::span<const int64_t>(shape)});
  const ValueId input =
      transposed ? node.inputs[0] : absorb_pad(editor, node.inputs[0], rank, attributes);
  editor.redirect(affine.value,
                  add_in_nhwc(editor, rank, kFusedConv,
                              {input, editor.constant(std::move(packed)), add_bias(editor, affine)},
                              std::move(attributes)));
}

}  // namespace

// Packs a few megabytes of columns at a time, so that the file's copy need not stay in memory.
Tensor pack_matrix(const Tensor& weights, const MatrixSource& whole) {
  constexpr size_t kPieceFloats = 1 << 20;
  Tensor packed(DType::float32, {static_cast<int64_t>(packed_size(whole.depth, whole.columns))});
  const bool by_columns = whole.depth_stride == 1;
  const size_t step =
      by_columns ? round_up(ceil_div(kPieceFloats, whole.depth), panel_width()) : whole.columns;
  for (size_t first = 0; first < whole.columns; first += step) {
    MatrixSource piece = whole;
    const std::byte* source = weights.bytes() + first * whole.column_stride * sizeof(float);
    piece.data = source;
    piece.columns = std::min(step, whole.columns - first);
    if (whole.column_scales) piece.column_scales += first;
    pack(piece, packed.data<float>().data() + first * whole.depth);
    if (step < whole.columns)
      evict_from_memory(weights, {source, piece.columns * whole.depth * sizeof(float)});
  }
  return packed;
}

void pack_weights(Graph& graph, const Registry& registry) {
  PackedMatrices known;
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    const bool is_product = node.op == "MatMul" || node.op == "Gemm";
    if (!is_product && node.op != "Conv" && node.op != "ConvTranspose") return;
    if (!computes_in_float(editor, node)) return;
    if (!is_product) return pack_convolution(editor, node);
    if (registry.has(kFusedMatMul)) pack_product(editor, node, known);
  });
}

}  // namespace onnxrun
