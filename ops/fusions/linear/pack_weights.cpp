// Packs weights while the model loads, straight from the file, so that their source is dropped.

#include <algorithm>
#include <cmath>
#include <cstring>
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
#include "ops/kernels/simd/adders.hpp"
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

// Smaller matrices stay in cache anyway, and are not worth widening on each run.
constexpr size_t kLargeMatrix = 32 << 10;

// Rounding a row of A costs as much as multiplying it by 16 columns, and 4,000 weights besides.
bool gains_by_int16(const Graph& graph, size_t depth, size_t columns) {
  return graph.weights->may_round() && is_int16_faster() && depth % 2 == 0 && depth >= 32 &&
         columns >= 32 && depth * columns >= 6 << 10;
}

// Many float32 files hold weights that were trained in 16 bits. Others show it in the first few.
bool may_be(DType narrow, const Tensor& matrix) {
  if (matrix.dtype() != DType::float32) return matrix.dtype() == narrow;
  const uint32_t lost_bits = narrow == DType::float16 ? 0x1fff : 0xffff;
  std::array<uint32_t, 256> first;
  std::memcpy(first.data(), matrix.bytes(), sizeof first);
  return std::ranges::none_of(first, [&](uint32_t bits) { return (bits & lost_bits) != 0; });
}

// Panels in the fastest format that holds the weights; see kPanelTypes.
Tensor panels_of(const Graph& graph, const Tensor& matrix, MatrixSource source) {
  using enum PanelFormat;
  const bool is_large = source.depth % 2 == 0 && matrix.size() >= kLargeMatrix;
  const bool may_round = graph.weights->may_round();
  const std::pair<PanelFormat, bool> choices[] = {
      {int16, gains_by_int16(graph, source.depth, source.columns)},
      {bfloat16, is_large && may_be(DType::bfloat16, matrix)},
      {float16, is_large && (may_round || may_be(DType::float16, matrix))}};
  const auto evict = [&](std::span<const std::byte> piece) { evict_from_memory(matrix, piece); };
  source.data = matrix.bytes();
  for (const auto& [format, is_worth_trying] : choices) {
    if (!is_worth_trying) continue;
    Tensor panels = allocate_weights(kPanelTypes[static_cast<size_t>(format)],
                                     2 * narrow_size(format, source.depth, source.columns));
    auto* words = reinterpret_cast<float*>(panels.bytes());
    if (pack_narrow(source, matrix.dtype(), format, !may_round, words, evict)) return panels;
  }
  const Tensor floats = as_floats(matrix);
  source.data = floats.bytes();
  Tensor panels = allocate_weights(DType::float32, packed_size(source.depth, source.columns));
  pack_in_pieces(source, panels.data<float>().data(),
                 [&](std::span<const std::byte> piece) { evict_from_memory(floats, piece); });
  return panels;
}

// Its packed weights are not to be cast, whatever their type.
ValueId add_product(Editor& editor, ValueId x, ValueId matrix, bool transposed,
                    const ChannelAffine& affine, Attributes attributes) {
  const Shape& shape = *editor.shape(matrix);
  attributes.set({"depth", shape[transposed ? 1 : 0]});
  attributes.set({"columns", shape[transposed ? 0 : 1]});
  const ValueId packed = pack_matrix(editor, matrix, transposed, affine.scales());
  Node product = editor.bind(kFusedMatMul, {x, packed, add_bias(editor, affine)},
                             {editor.add_value(DType::float32)}, std::move(attributes));
  const auto operand = [](size_t input) {
    return input == kData ? DType::float32 : DType::undefined;
  };
  return insert_between_casts(editor, std::move(product), operand,
                              [&](size_t) { return editor.dtype(x); })[0];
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

// Whether a convolution is a matrix product, with a row for each pixel.
bool is_pointwise(const Node& node, const Shape& filter) {
  const auto all_are = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(node.attributes.integers(name),
                               [&](int64_t each) { return each == value; });
  };
  return node.op == "Conv" && filter.elements(2) == 1 && all_are("group", 1) &&
         all_are("strides", 1) && all_are("pads", 0);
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
  if (is_pointwise(node, shape) && gains_by_int16(graph, shape[1], shape[0]) &&
      editor.registry().has(kFusedMatMul)) {
    const auto multiply = [&](ValueId pixels) {
      return add_product(editor, pixels, node.inputs[1], true, affine, {});
    };
    return editor.redirect(affine.value, add_in_nhwc(editor, node.inputs[0], rank, multiply));
  }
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
  const MatrixSource source{.depth = depth,
                            .columns = columns,
                            .depth_stride = transposed ? 1 : columns,
                            .column_stride = transposed ? depth : 1,
                            .column_scales = scales.empty() ? nullptr : scales.data()};
  const Graph& graph = editor.graph();
  const Tensor scale_tensor = view_of(scales);
  const std::string layout = fmt::format(
      "GEMM panels, transposed {}, rounded {}, int16 {}, paired {}", transposed,
      graph.weights->may_round(), gains_by_int16(graph, depth, columns), has_spare_adders());
  return editor.constant(graph.weights->packed({&matrix, &scale_tensor}, layout,
                                               [&] { return panels_of(graph, matrix, source); }));
}

void pack_product(Editor& editor, const Node& node) {
  if (node.op != "MatMul" && node.op != "Gemm") return;
  if (!computes_in_float(editor, node) || !editor.registry().has(kFusedMatMul)) return;
  Graph& graph = editor.graph();
  const Tensor* matrix = graph.peek(node.inputs[1]);
  if (matrix == nullptr || matrix->rank() != 2 || matrix->size() == 0) return;
  const bool takes_matrix = node.op == "Gemm" && node.version < 29;
  const bool transposed = node.attributes.integer_or("transB", 0) != 0;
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
  // Scaled, 16-bit weights would no longer fit their type.
  affine.absorb_readers(matrix->dtype() == DType::float32);

  const Attributes attributes = takes_matrix ? Attributes{{"rank", 2}} : Attributes();
  editor.redirect(affine.value, add_product(editor, node.inputs[0], node.inputs[1], transposed,
                                            affine, attributes));
}

void pack_weights(Graph& graph, const Registry& registry) {
  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    if (node.op != "Conv" && node.op != "ConvTranspose") return pack_product(editor, node);
    if (computes_in_float(editor, node)) pack_convolution(editor, node);
  });
}

}  // namespace onnxrun
