// The order of the steps for quantised models, and those that concern integer operators.

#include "ops/fusions/quantized/passes.hpp"

#include <algorithm>

#include "ops/common/channels_last.hpp"
#include "ops/families/quantization/codes.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/lowerings.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/simplify.hpp"
#include "runtime/graph/check.hpp"
#include "runtime/values/weight_pages.hpp"
#include "runtime/weights/weight_store.hpp"

namespace onnxrun {
namespace {

/// Exporters leave constants as nodes, and float weights behind a QuantizeLinear. This folds those,
/// but no DequantizeLinear, by passing it off as impure.
void simplify_up_to_codes(Graph& graph, const Registry& registry) {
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

void lower(Editor& editor, Node& node) {
  if (node.schema == nullptr || node.output(0) == kNoValue || node.inputs.empty()) return;
  // A node before this one may have a type only now that it is lowered.
  infer_types(node, editor.graph());
  QuantizedNode quantized{node, node.inputs};
  for (const ValueId input : node.inputs) {
    quantized.dtypes.push_back(input == kNoValue ? DType::undefined : editor.dtype(input));
    if (input != kNoValue && editor.dtype(input) == DType::undefined) return;
  }
  if (node.op == "QLinearConv" || node.op == "ConvInteger") {
    const Tensor* filters = editor.graph().peek(node.inputs[node.op == "QLinearConv" ? 3 : 1]);
    quantized.rank = filters != nullptr ? filters->rank() : 0;
  }
  const ValueId output = node.outputs[0];
  const ValueId lowered = lower_quantized(editor, quantized);
  if (lowered == kNoValue) return;
  // Our own nodes have no schema to infer their types from.
  for (ValueId value = lowered; editor.dtype(value) == DType::undefined;) {
    Node& made = *editor.producer(value);
    if (made.schema != nullptr && made.op != "Transpose") break;
    const ValueId zero = made.input(kResultZero);
    const DType plain = made.input(kDataScale) != kNoValue ? DType::float32 : DType::int32;
    if (made.schema == nullptr) {
      editor.graph().values[value].dtype = zero != kNoValue ? editor.dtype(zero) : plain;
      editor.graph().values[lowered].dtype = editor.dtype(value);
      made.name = node.name;
    } else {
      value = made.inputs[0];
    }
  }
  editor.redirect(output, lowered);
}

/// Cast(integer product) * (the input's scale * the weights' scale) + bias.
void fuse_dynamic(Editor& editor, Node& node) {
  const bool is_conv = node.op == kIntegerConv;
  if ((!is_conv && node.op != kIntegerMatMul) || node.input(kDataScale) != kNoValue) return;
  const Tensor* weights = editor.graph().peek(node.inputs[kCodeWeights]);
  const Node* turn = is_conv ? editor.only_reader(node.outputs[0], "Transpose") : &node;
  const Node* cast = turn != nullptr ? editor.only_reader(turn->outputs[0], "Cast") : nullptr;
  if (weights == nullptr || cast == nullptr || editor.dtype(cast->outputs[0]) != DType::float32) {
    return;
  }
  const Node* scaled = editor.only_reader(cast->outputs[0], "Mul");
  if (scaled == nullptr || scaled->version < 7 || (!is_conv && weights->rank() != 2)) return;
  const Node* scales = editor.producer(other_operand(*scaled, cast->outputs[0]), "Mul");
  if (scales == nullptr) return;
  const size_t side = editor.graph().peek(scales->inputs[0]) != nullptr ? 0 : 1;
  const Tensor* weight_scale = editor.graph().peek(scales->inputs[side]);
  const ValueId data_scale = scales->inputs[1 - side];
  const Node* source = editor.producer(data_scale, "DynamicQuantizeLinear");
  if (weight_scale == nullptr || source == nullptr || weight_scale->rank() > 1) return;
  const int64_t columns = weights->shape().back();
  if (weight_scale->size() != 1 && (is_conv || weight_scale->size() != columns)) return;

  std::vector<ValueId> inputs = node.inputs;
  inputs.resize(kIntegerInputs, kNoValue);
  inputs[kDataScale] = data_scale;
  inputs[kWeightScale] = scales->inputs[side];
  ValueId output = scaled->outputs[0];
  if (!is_conv) inputs[kRealBias] = absorb_bias(editor, output, columns);
  const ValueId result = is_conv ? editor.add_value(DType::float32) : output;
  editor.replace({result}, node.op, std::move(inputs), node.attributes).name = node.name;
  if (is_conv) editor.replace({output}, "Transpose", {result}, turn->attributes);
}

void pack_codes(Editor& editor, Node& node) {
  const bool is_conv = node.op == kIntegerConv;
  if ((!is_conv && node.op != kIntegerMatMul) || node.attributes.has("packed_shape")) return;
  const Tensor* weights = editor.graph().peek(node.inputs[kCodeWeights]);
  if (weights == nullptr || weights->size() == 0) return;
  const Shape shape = weights->shape();
  const int64_t groups = node.attributes.integer_or("group", 1);
  if (is_conv ? groups <= 0 || shape[0] % groups != 0 || is_depthwise(shape, groups)
              : shape.size() != 2) {
    return;
  }
  const bool is_signed = weights->dtype() == DType::int8;
  const auto* codes = reinterpret_cast<const uint8_t*>(weights->bytes());
  const bool transposed = node.attributes.integer_or("transposed", 0) != 0;
  const auto matrix = [&](size_t group) {
    return is_conv ? filters_of(codes, is_signed, shape, groups, group)
                   : matrix_of(codes, is_signed, shape, transposed);
  };
  const auto pack_groups = [&] {
    const auto bound =
        static_cast<int64_t>(groups * packed_codes_bound(matrix(0).depth, matrix(0).columns));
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
  editor.set_input(node, kCodeWeights, editor.constant(std::move(packed)));
}

void pool_codes(Editor& editor, Node& node) {
  constexpr int64_t kWidestKernel = 16;
  if (node.op != "MaxPool" || node.schema == nullptr || node.output(1) != kNoValue ||
      !is_8_bit(editor.dtype(node.inputs[0])) || !editor.registry().has(kCodeMaxPool)) {
    return;
  }
  const auto kernel = node.attributes.integers("kernel_shape");
  if (kernel.empty() || kernel.size() > 3 || std::ranges::max(kernel) > kWidestKernel) return;
  const auto pool = [&](ValueId image) {
    const ValueId result = editor.add_value(editor.dtype(image));
    return editor.replace({result}, kCodeMaxPool, {image}, node.attributes).outputs[0];
  };
  editor.redirect(node.outputs[0], add_in_nhwc(editor, node.inputs[0], kernel.size() + 2, pool));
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
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    if (node.op == "com.microsoft:DequantizeLinear") lower(editor, node);
  });
  simplify_up_to_codes(graph, registry);
  Editor::sweep(graph, registry, &lower);
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    fuse_dynamic(editor, node);
    if (!node.op.empty()) fuse_qdq_group(editor, node);
    if (!node.op.empty()) compress_weights(editor, node);
  });
  Editor::sweep(graph, registry, [](Editor& editor, Node& node) {
    pack_codes(editor, node);
    pool_codes(editor, node);
  });
}

}  // namespace onnxrun
