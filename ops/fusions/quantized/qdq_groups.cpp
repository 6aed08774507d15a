// Operators between DequantizeLinear and QuantizeLinear, which can work on the quantised values
// themselves.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/common/channels_last.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/quantization/fused.hpp"
#include "ops/families/quantization/quantized.hpp"
#include "ops/fusions/operands.hpp"
#include "ops/fusions/quantized/passes.hpp"

namespace onnxrun {
namespace {

/// A conversion between float32 and 8-bit quantised values, by one constant, positive scale.
struct Conversion {
  const Node* node;
  ValueId quants;
  DType dtype;
  Quantization by;

  bool same_as(const Conversion& other) const {
    return dtype == other.dtype && by.scale == other.by.scale && by.zero == other.by.zero;
  }
};

std::optional<Conversion> as_conversion(Editor& editor, const Node* node) {
  if (node == nullptr || node->schema == nullptr) return std::nullopt;
  const bool quantizes = node->op == "QuantizeLinear";
  const ValueId quants = quantizes ? node->outputs[0] : node->inputs[0];
  const ValueId real = quantizes ? node->inputs[0] : node->outputs[0];
  const DType dtype = editor.dtype(quants);
  if (!is_8_bit(dtype) || editor.dtype(real) != DType::float32 ||
      editor.dtype(node->inputs[1]) != DType::float32 ||
      node->attributes.integer_or("precision", 0) > 1) {
    return std::nullopt;
  }
  const auto scale = constant_scalar(editor, node->inputs[1]);
  const auto zero = node->input(2) == kNoValue ? 0.0 : constant_scalar(editor, node->inputs[2]);
  // Within these bounds, products and quotients of scales neither overflow nor vanish.
  if (!scale || !zero || !(*scale > 1e-12 && *scale < 1e12)) return std::nullopt;
  return Conversion{
      node,
      quants,
      dtype,
      {static_cast<float>(*scale), static_cast<int32_t>(*zero), dtype == DType::int8}};
}

std::optional<Conversion> dequantized(Editor& editor, ValueId value) {
  return as_conversion(editor, editor.producer(value, "DequantizeLinear"));
}

/// The conversion that alone reads a value, perhaps after a clamp that saturation makes idle.
std::optional<Conversion> quantized(Editor& editor, ValueId value) {
  const Node* reader = editor.only_reader(value);
  if (reader == nullptr || reader->inputs[0] != value) return std::nullopt;
  if (reader->op == "QuantizeLinear") return as_conversion(editor, reader);
  const auto bounds = clamp_of(editor, *reader);
  if (!bounds) return std::nullopt;
  const auto y = as_conversion(editor, editor.only_reader(reader->outputs[0], "QuantizeLinear"));
  if (!y) return std::nullopt;
  const auto quant = [&](float real) { return std::rint(real / y->by.scale) + y->by.zero; };
  if (quant(bounds->low) <= y->by.lowest() && quant(bounds->high) >= y->by.highest()) return y;
  return std::nullopt;
}

/// Whether a DequantizeLinear of `weights` has one scale, or one for each position on `axis`.
bool is_per_channel(Editor& editor, const Node& node, const Tensor& weights, int64_t axis) {
  const Tensor* scale = editor.graph().peek(node.inputs[1]);
  if (scale == nullptr || scale->dtype() != DType::float32 || scale->rank() > 1) return false;
  if (node.input(2) != kNoValue) {
    const Tensor* zero = editor.graph().peek(node.inputs[2]);
    if (zero == nullptr || zero->rank() > 1 || zero->size() != scale->size()) return false;
  }
  const int64_t named = node.attributes.integer_or("axis", 1);
  const auto rank = static_cast<int64_t>(weights.rank());
  return scale->size() == 1 ||
         ((named == axis || named == axis - rank) && scale->size() == weights.shape()[axis]);
}

void fuse_product(Editor& editor, const Node& node) {
  const bool is_conv = node.op == "Conv";
  const auto x = dequantized(editor, node.inputs[0]);
  const Node* source = editor.producer(node.inputs[1], "DequantizeLinear");
  const std::string_view op = is_conv ? kIntegerConv : kIntegerMatMul;
  if (!x || source == nullptr || !is_8_bit(editor.dtype(source->inputs[0])) ||
      !editor.registry().has(op)) {
    return;
  }
  const Tensor* weights = editor.graph().peek(source->inputs[0]);
  ValueId output = node.outputs[0];
  ValueId bias = node.input(2);
  Attributes attributes;
  if (weights == nullptr) {
    if (node.op != "MatMul" || !as_conversion(editor, source)) return;
    attributes.set({"never_wraps", 1});
  } else if (is_conv) {
    if (weights->rank() < 3 || !is_per_channel(editor, *source, *weights, 0)) return;
    if (weights->shape().elements(1) > kMostExactDepth) return;
    attributes = node.attributes;
  } else {
    const auto product = as_plain_product(editor, node, weights->shape());
    const int64_t axis = product && product->transposed ? 0 : 1;
    if (!product || !is_per_channel(editor, *source, *weights, axis)) return;
    if (weights->shape()[1 - axis] > kMostExactDepth) return;
    if (bias == kNoValue) bias = absorb_bias(editor, output, weights->shape()[axis]);
    attributes.set({"transposed", product->transposed ? 1 : 0});
  }

  std::vector<ValueId> inputs{x->quants,         x->node->inputs[1], x->node->input(2),
                              source->inputs[0], source->inputs[1],  source->input(2)};
  inputs.resize(kIntegerInputs, kNoValue);
  inputs[kRealBias] = bias;
  if (const auto y = quantized(editor, output)) {
    output = y->quants;
    inputs[kResultScale] = y->node->inputs[1];
    inputs[kResultZero] = editor.constant(Tensor::scalar(y->by.zero).cast(y->dtype));
  }
  const auto multiply = [&](ValueId data) {
    inputs[0] = data;
    const ValueId result = editor.add_value(editor.dtype(output));
    return editor.replace({result}, op, std::move(inputs), std::move(attributes)).outputs[0];
  };
  editor.redirect(output, is_conv ? add_in_nhwc(editor, x->quants, weights->rank(), multiply)
                                  : multiply(x->quants));
}

void fuse_binary(Editor& editor, const Node& node, const Conversion& a, const Conversion& y) {
  const auto b = dequantized(editor, node.inputs[1]);
  if (!b || node.version < 7 || !editor.registry().has(kQuantizedBinary)) return;
  const Tensor scales = Tensor::of<float>({a.by.scale, b->by.scale, y.by.scale}, {3});
  const int64_t zeros[] = {a.by.zero, b->by.zero, y.by.zero};
  editor.replace({y.quants}, kQuantizedBinary, {a.quants, b->quants},
                 {{"multiply", node.op == "Mul" ? 1 : 0},
                  {"scales", Attribute::Kind::reals, scales},
                  {"zeros", std::span<const int64_t>(zeros)},
                  {"to", static_cast<int>(y.dtype)}});
}

/// A table of what `node`, if there is one, makes of each quantised value. Folding constants will
/// fill it.
ValueId add_table(Editor& editor, const Conversion& x, const Node* node, const Conversion& y) {
  Tensor quants(x.dtype, {256});
  auto* bytes = reinterpret_cast<uint8_t*>(quants.bytes());
  std::iota(bytes, bytes + quants.size(), 0);
  const auto again = [&](Node copy, ValueId input) {
    copy.inputs[0] = input;
    copy.outputs = {editor.add_value()};
    return editor.insert(std::move(copy)).outputs[0];
  };
  ValueId value = again(*x.node, editor.constant(std::move(quants)));
  if (node != nullptr) value = again(*node, value);
  return again(*y.node, value);
}

bool is_function_of_one_input(Editor& editor, const Node& node) {
  const auto is_fixed = [&](ValueId value) {
    const Tensor* tensor = value == kNoValue ? nullptr : editor.graph().peek(value);
    return value == kNoValue || (tensor != nullptr && tensor->rank() == 0);
  };
  return as_elementwise(node) != nullptr && node.row->purity == Purity::pure &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed);
}

/// Whether each result is one of the first input's elements, chosen by position or by order.
bool only_selects(const Node& node) {
  const Role role = role_of(node);
  if (node.op == "Resize") {
    return node.version >= 11 && node.attributes.text("mode") == "nearest" &&
           node.attributes.text("coordinate_transformation_mode") != "tf_crop_and_resize";
  }
  const auto is_operand = [&](const Parameter& input) {
    return input.type == node.schema->inputs[0].type;
  };
  const auto& inputs = node.schema->inputs;
  return (role == Role::reshapes || role == Role::moves || role == Role::ranks) &&
         inputs[0].count == Parameter::Count::one && std::ranges::count_if(inputs, is_operand) == 1;
}

void select_quantized(Editor& editor, const Node& node, ValueId quants, ValueId output) {
  // Old versions of these two take floats alone.
  if (node.op == "MaxPool" || node.op == "Flatten") {
    editor.replace({output}, node.op, {quants}, node.attributes);
    return;
  }
  Node copy = node;
  copy.inputs[0] = quants;
  copy.outputs = {output};
  editor.insert(std::move(copy));
}

/// The quantised values of `x` as `y` would have them.
ValueId requantized(Editor& editor, const Conversion& x, const Conversion& y) {
  if (x.same_as(y)) return x.quants;
  const ValueId quants = editor.add_value(y.dtype);
  editor.replace({quants}, kLookUp, {x.quants, add_table(editor, x, nullptr, y)});
  return quants;
}

void fuse_concat(Editor& editor, const Node& node, const Conversion& y) {
  std::vector<Conversion> parts;
  for (const ValueId input : node.inputs) {
    const auto part = dequantized(editor, input);
    if (!part) return;
    parts.push_back(*part);
  }
  std::vector<ValueId> inputs;
  inputs.reserve(parts.size());
  for (const Conversion& part : parts) inputs.push_back(requantized(editor, part, y));
  editor.replace({y.quants}, "Concat", std::move(inputs), node.attributes);
}

/// Gathers from a quantised table before dequantising, so that the table stays small.
void gather_first(Editor& editor, const Node& node, const Conversion& table) {
  const ValueId quants = editor.add_value(table.dtype);
  select_quantized(editor, node, table.quants, quants);
  editor.replace(node.outputs, "DequantizeLinear",
                 {quants, table.node->inputs[1], table.node->input(2)});
}

}  // namespace

void fuse_qdq_group(Editor& editor, Node& node) {
  if (node.schema == nullptr || node.input(0) == kNoValue || node.output(0) == kNoValue ||
      node.output(1) != kNoValue) {
    return;
  }
  if (node.op == "Conv" || node.op == "MatMul" || node.op == "Gemm") {
    return fuse_product(editor, node);
  }
  const auto x = dequantized(editor, node.inputs[0]);
  if (!x || editor.dtype(node.outputs[0]) != DType::float32) return;
  if (node.op == "GlobalAveragePool" && editor.registry().has(kQuantizedMean)) {
    editor.replace(node.outputs, kQuantizedMean, x->node->inputs);
    return;
  }
  const auto y = quantized(editor, node.outputs[0]);
  if (!y || !editor.registry().has(kLookUp)) {
    if (node.op == "Gather") gather_first(editor, node, *x);
  } else if (only_selects(node)) {
    if (x->same_as(*y)) return select_quantized(editor, node, x->quants, y->quants);
    const ValueId quants = editor.add_value(x->dtype);
    select_quantized(editor, node, x->quants, quants);
    editor.replace({y->quants}, kLookUp, {quants, add_table(editor, *x, nullptr, *y)});
  } else if (node.op == "Concat" && node.version >= 4) {
    fuse_concat(editor, node, *y);
  } else if (is_function_of_one_input(editor, node)) {
    editor.replace({y->quants}, kLookUp, {x->quants, add_table(editor, *x, &node, *y)});
  } else if (node.op == "Add" || node.op == "Mul") {
    fuse_binary(editor, node, *x, *y);
  }
}

}  // namespace onnxrun
