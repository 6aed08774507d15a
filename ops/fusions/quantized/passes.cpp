// The order of the steps for quantised models, and those that concern integer operators.

#include "ops/fusions/quantized/passes.hpp"

#include <algorithm>

#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/pattern.hpp"
#include "ops/fusions/simplify.hpp"
#include "runtime/values/weight_pages.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {
namespace {

/// Exporters leave constants as nodes, and float weights behind a QuantizeLinear. This folds those,
/// but no DequantizeLinear, by passing it off as impure.
void simplify_but_keep_quantized(Graph& graph, const Registry& registry) {
  const OpRow* original = nullptr;
  OpRow held;
  for (Node& node : graph.nodes) {
    if (node.op != "DequantizeLinear" || node.schema == nullptr) continue;
    original = node.row;
    held = *original;
    held.purity = Purity::impure;
    node.row = &held;
  }
  simplify(graph, registry);
  for (Node& node : graph.nodes) {
    if (node.row == &held) node.row = original;
  }
}

bool is_unscaled(const Editor& editor, ValueId sums) {
  return editor.producer(sums)->input(kDataScale) == kNoValue;
}

bool is_float32_scalar(const Editor& editor, ValueId value) {
  const Shape* shape = editor.shape(value);
  return editor.dtype(value) == DType::float32 && shape != nullptr && shape->empty();
}

/// Has an integer product do the scaling that dynamic quantisation spells out, and add the bias.
void fuse_dynamic(Graph& graph, const Registry& registry) {
  using namespace pattern;
  const Pattern data_scale = any(is_float32_scalar);
  const Pattern weight_scale = any();
  const Pattern product = op(kIntegerMatMul, {}, is_unscaled);
  const Pattern conv = op(kIntegerConv, {}, is_unscaled);
  const Pattern in_nchw = op("Transpose", {conv});
  const Pattern scaled =
      op("Mul", {op("Cast", {product | in_nchw}), op("Mul", {data_scale, weight_scale})});

  Editor::sweep(graph, registry, [&](Editor& editor, Node& node) {
    Match match(editor);
    // The weights have one scale, or a matrix has one for each column.
    const auto scale_fits = [&] {
      const Shape* scale = editor.shape(match[weight_scale]);
      const Node& sums = match.node(match.has(conv) ? conv : product);
      const Tensor* weights = graph.peek(sums.inputs[kQuantizedWeights]);
      if (scale == nullptr || weights == nullptr) return false;
      const bool single = scale->empty() || *scale == Shape{1};
      return match.has(conv)
                 ? single
                 : weights->rank() == 2 && (single || *scale == weights->shape().slice(1));
    };
    if (node.op != "Mul" || !match.at(node.outputs[0], scaled, scale_fits)) return;
    const Node& sums = match.node(match.has(conv) ? conv : product);
    std::vector<ValueId> inputs = sums.inputs;
    inputs.resize(kIntegerInputs, kNoValue);
    inputs[kDataScale] = match[data_scale];
    inputs[kWeightScale] = match[weight_scale];
    ValueId output = node.outputs[0];
    if (match.has(product)) {
      inputs[kRealBias] =
          absorb_bias(editor, output, graph.peek(inputs[kQuantizedWeights])->shape()[1]);
    }
    Node fused = editor.bind(sums.op, std::move(inputs), {editor.add_value()}, sums.attributes);
    fused.name = sums.name;
    ValueId y = editor.insert(std::move(fused)).outputs[0];
    if (match.has(conv)) y = editor.add("Transpose", {y}, match.node(in_nchw).attributes);
    editor.redirect(output, y);
  });
}

void pack_integer_weights(Editor& editor, Node& node) {
  const bool is_conv = node.op == kIntegerConv;
  if ((!is_conv && node.op != kIntegerMatMul) || node.attributes.has("packed_shape")) return;
  const Tensor* weights = editor.graph().peek(node.inputs[kQuantizedWeights]);
  if (weights == nullptr || weights->size() == 0) return;
  const Shape shape = weights->shape();
  const int64_t groups = node.attributes.integer_or("group", 1);
  if (is_conv ? groups <= 0 || shape[0] % groups != 0 || is_depthwise(shape, groups)
              : shape.size() != 2) {
    return;
  }
  const bool is_signed = weights->dtype() == DType::int8;
  const auto* quants = reinterpret_cast<const uint8_t*>(weights->bytes());
  const bool transposed = node.attributes.integer_or("transposed", 0) != 0;
  const auto matrix = [&](size_t group) {
    return is_conv ? filters_of(quants, is_signed, shape, groups, group)
                   : matrix_of(quants, is_signed, shape, transposed);
  };
  const auto pack_groups = [&] {
    const auto bound =
        static_cast<int64_t>(groups * packed_quantized_bound(matrix(0).depth, matrix(0).columns));
    Tensor panels = allocate_weights(DType::uint8, bound);
    int64_t used = 0;
    for (int64_t group = 0; group < groups; ++group)
      used += pack(matrix(group), panels.bytes() + used);
    return used == bound ? panels : Tensor::view(DType::uint8, {used}, panels.bytes()).clone();
  };
  const std::string layout =
      fmt::format("{} panels in {} groups, transposed {}", node.op, groups, transposed);
  Tensor packed = editor.graph().weights->packed({weights}, layout, pack_groups);
  node.attributes.set({"packed_shape", shape});
  node.attributes.set({"packed_signed", is_signed ? 1 : 0});
  editor.set_input(node, kQuantizedWeights, editor.constant(std::move(packed)));
}

}  // namespace

std::optional<PlainProduct> as_plain_product(Editor& editor, const Node& node,
                                             const Shape& weights) {
  if (node.schema == nullptr || weights.size() != 2) return std::nullopt;
  if (node.op == "MatMul") return PlainProduct{};
  const Attributes& attributes = node.attributes;
  if (node.op != "Gemm" || attributes.real("alpha") != 1 || attributes.integer("transA") != 0) {
    return std::nullopt;
  }
  const PlainProduct product{attributes.integer("transB") != 0, node.input(2)};
  if (product.bias == kNoValue) return product;
  const Shape* bias = editor.shape(product.bias);
  const Shape wanted{weights[product.transposed ? 0 : 1]};
  if (bias == nullptr || *bias != wanted || attributes.real("beta") != 1) return {};
  return product;
}

ValueId absorb_bias(Editor& editor, ValueId& value, int64_t columns) {
  const Node* sum = editor.only_reader(value, "Add");
  const ValueId bias = channel_operand(editor, sum, value, {columns});
  if (bias == kNoValue || *editor.shape(bias) != Shape{columns}) return kNoValue;
  value = sum->outputs[0];
  return bias;
}

void fuse_quantized(Graph& graph, const Registry& registry) {
  simplify_but_keep_quantized(graph, registry);
  fuse_dynamic(graph, registry);
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    fuse_qdq_group(editor, node);
    if (!node.op.empty()) compress_weights(editor, node);
  });
  Editor::sweep(graph, registry, &pack_integer_weights);
}

}  // namespace onnxrun
