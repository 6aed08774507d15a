// ONNX's integer products and ONNX Runtime's quantised operators, in terms of a few others.

#include "ops/families/quantization/lowerings.hpp"

#include "ops/common/channels_last.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/quantization/codes.hpp"
#include "ops/families/quantization/fused.hpp"

namespace onnxrun {
namespace {

constexpr size_t kNone = ~size_t{0};

class Lowering {
 public:
  Lowering(Builder& graph, const QuantizedNode& quantized)
      : graph_(graph), q_(quantized), attributes_(quantized.node.attributes) {}

  ValueId run() {
    std::string_view op = q_.node.op;
    if (op == "MatMulInteger") return product(pick({0, kNone, 2, 1, kNone, 3}));
    if (op == "ConvInteger") return convolution(pick({0, kNone, 2, 1, kNone, 3}));
    if (op == "QLinearConv") return convolution(pick({0, 1, 2, 3, 4, 5, 6, 7, 8}));
    if (op == "QLinearMatMul") {
      if (!is_8_bit(q_.dtypes[0]) || !is_8_bit(q_.dtypes[3]) || !is_8_bit(q_.dtypes[7])) {
        return kNoValue;
      }
      return product(pick({0, 1, 2, 3, 4, 5, 6, 7}));
    }
    constexpr std::string_view kDomain = "com.microsoft:";
    if (!op.starts_with(kDomain)) return kNoValue;
    op.remove_prefix(kDomain.size());
    if (op == "QGemm") return gemm();
    if (op == "DynamicQuantizeMatMul") return dynamic_product();
    if (op == "MatMulIntegerToFloat") return scaled_product();
    if (op == "QuantizeLinear" || op == "DequantizeLinear") {
      return graph_.add(op, q_.inputs, attributes_);
    }
    constexpr std::string_view kPrefix = "QLinear";
    return op.starts_with(kPrefix) && op != "QLinearConv"
               ? between_floats(op.substr(kPrefix.size()))
               : kNoValue;
  }

 private:
  ValueId input(size_t index) const {
    return index < q_.inputs.size() ? q_.inputs[index] : kNoValue;
  }
  ValueId cast(ValueId value, DType from, DType to) {
    return from == to ? value : graph_.add("Cast", {value}, {{"to", static_cast<int>(to)}});
  }
  /// These inputs in the order of IntegerInput, with the scales in float32.
  std::vector<ValueId> pick(std::initializer_list<size_t> indices) {
    std::vector<ValueId> picked;
    for (const size_t index : indices) {
      const bool real = input(index) != kNoValue && is_float(q_.dtypes[index]);
      picked.push_back(real ? cast(input(index), q_.dtypes[index], DType::float32) : input(index));
    }
    return picked;
  }

  ValueId product(std::vector<ValueId> inputs, Attributes attributes = {}) {
    return graph_.add(kIntegerMatMul, std::move(inputs), std::move(attributes));
  }

  ValueId convolution(std::vector<ValueId> inputs) {
    if (q_.rank < 3) return kNoValue;
    return add_in_nhwc(graph_, inputs[0], q_.rank, [&](ValueId image) {
      inputs[0] = image;
      return graph_.add(kIntegerConv, std::move(inputs), attributes_);
    });
  }

  ValueId gemm() {
    std::vector<ValueId> in = pick({0, 1, 2, 3, 4, 5, 7, 8, 6});
    if (attributes_.integer("transA") != 0) in[0] = graph_.add("Transpose", {in[0]});
    if (const float alpha = attributes_.real("alpha"); alpha != 1) {
      in[kDataScale] = graph_.add("Mul", {in[kDataScale], graph_.constant(Tensor::scalar(alpha))});
    }
    if (in[kResultScale] != kNoValue && in[kResultZero] == kNoValue) {
      in[kDataScale] = graph_.add("Div", {in[kDataScale], in[kResultScale]});
    }
    return product(std::move(in), {{"transposed", attributes_.integer("transB")}});
  }

  /// Both scales broadcast against the result, so a vector scales columns whichever input it is:
  /// ONNX Runtime's optimiser writes the two in either order.
  ValueId scaled_product() {
    std::vector<ValueId> in = pick({0, 2, 4, 1, 3, 5, kNone, kNone, kNone, 6});
    in[kWeightScale] = graph_.add("Mul", {in[kDataScale], in[kWeightScale]});
    in[kDataScale] = graph_.constant(Tensor::scalar(1.0F));
    return cast(product(std::move(in)), DType::float32, q_.dtypes[2]);
  }

  ValueId dynamic_product() {
    const std::vector<ValueId> a = graph_.add_many(3, "DynamicQuantizeLinear", {input(0)}, {});
    std::vector<ValueId> in = pick({kNone, kNone, kNone, 1, 2, 3, kNone, kNone, kNone, 4});
    std::ranges::copy(a, in.begin());
    return product(std::move(in));
  }

  /// The codes at `index`, by the scale and zero point after them.
  ValueId real(size_t index) {
    return graph_.add("DequantizeLinear", {input(index), input(index + 1), input(index + 2)});
  }
  ValueId codes(ValueId value, size_t scale, DType dtype) {
    ValueId zero = input(scale + 1);
    if (zero == kNoValue) zero = graph_.constant(Tensor::zeros(dtype, {}));
    return graph_.add("QuantizeLinear", {value, input(scale), zero});
  }

  ValueId between_floats(std::string_view op) {
    const DType dtype = q_.dtypes[0];
    if (op == "Add" || op == "Mul") return codes(graph_.add(op, {real(0), real(3)}), 6, dtype);
    if (op == "Where") return codes(graph_.add(op, {input(0), real(1), real(4)}), 7, q_.dtypes[1]);
    if (op == "Concat") {
      if (q_.inputs.size() % 3 != 2) return kNoValue;
      std::vector<ValueId> parts;
      for (size_t index = 2; index < q_.inputs.size(); index += 3) parts.push_back(real(index));
      return codes(graph_.add(op, std::move(parts), attributes_), 0, q_.dtypes[1]);
    }
    Attributes attributes = attributes_;
    attributes.erase("channels_last");
    attributes.erase("opset");
    const bool turned = attributes_.integer_or("channels_last", 0) != 0;
    if (turned && q_.rank < 3) return kNoValue;
    ValueId y = real(0);
    if (attributes_.integer_or("opset", 13) < 13) {
      // Before opset 13, Softmax spans all the axes from `axis` on.
      const ValueId rows = graph_.add(op, {graph_.add("Flatten", {y}, attributes)});
      y = graph_.add("Reshape", {rows, graph_.add("Shape", {input(0)})}, {{"allowzero", 1}});
      return codes(y, 3, dtype);
    }
    if (turned) y = graph_.transpose(y, to_nchw(q_.rank));
    y = graph_.add(op, {y}, std::move(attributes));
    if (turned) y = graph_.transpose(y, to_nhwc(q_.rank));
    return codes(y, 3, dtype);
  }

  Builder& graph_;
  const QuantizedNode& q_;
  const Attributes& attributes_;
};

Kernel lowered(Prepare& op) {
  Composite graph(op);
  QuantizedNode quantized{.node = op.node(), .rank = op.rank(0)};
  for (size_t i = 0; i < op.input_count(); ++i) {
    quantized.inputs.push_back(graph.input(i));
    quantized.dtypes.push_back(op.dtype(i));
  }
  const ValueId y = lower_quantized(graph, quantized);
  require(y != kNoValue, "cannot take {} inputs of which the first has shape {}", op.input_count(),
          op.shape(0));
  return graph.finish({y});
}

/// Float8 operands have no integer form.
Kernel q_linear_mat_mul(Prepare& op) {
  if (is_8_bit(op.dtype(0)) && is_8_bit(op.dtype(3)) && is_8_bit(op.dtype(7))) return lowered(op);
  Composite graph(op);
  const auto real = [&](size_t input) {
    const ValueId value = graph.cast(graph.input(input), DType::float32);
    const bool per_row = input < 3 && input > 0 && op.rank(input) == 1 && op.size(input) > 1;
    return per_row ? graph.add("Unsqueeze", {value, graph.integers({1})}) : value;
  };
  const ValueId sums = graph.add(
      "MatMul", {graph.add("Sub", {real(0), real(2)}), graph.add("Sub", {real(3), real(5)})});
  const ValueId y = graph.add("Mul", {sums, graph.add("Mul", {real(1), real(4)})});
  return graph.finish({graph.add("QuantizeLinear", {y, real(6), graph.input(7)})});
}

constexpr OpRow row(std::string_view name, std::string_view needs, int version = 1) {
  return {name, {version}, lowered, Purity::pure, needs};
}

constexpr OpRow kRows[] = {
    row("MatMulInteger", "onnxrun:IntegerMatMul", 10),
    row("ConvInteger", "onnxrun:IntegerConv Transpose", 10),
    row("QLinearConv", "onnxrun:IntegerConv Transpose", 10),
    {"QLinearMatMul",
     {10, 21},
     q_linear_mat_mul,
     Purity::pure,
     "Cast onnxrun:IntegerMatMul MatMul Mul QuantizeLinear Sub Unsqueeze"},
    row("com.microsoft:QuantizeLinear", "QuantizeLinear"),
    row("com.microsoft:DequantizeLinear", "DequantizeLinear"),
    row("com.microsoft:QGemm", "onnxrun:IntegerMatMul Div Mul Transpose"),
    row("com.microsoft:MatMulIntegerToFloat", "onnxrun:IntegerMatMul Mul"),
    row("com.microsoft:DynamicQuantizeMatMul", "onnxrun:IntegerMatMul DynamicQuantizeLinear"),
    row("com.microsoft:QLinearAdd", "DequantizeLinear QuantizeLinear Add"),
    row("com.microsoft:QLinearMul", "DequantizeLinear QuantizeLinear Mul"),
    row("com.microsoft:QLinearWhere", "DequantizeLinear QuantizeLinear Where"),
    row("com.microsoft:QLinearConcat", "DequantizeLinear QuantizeLinear Concat"),
    row("com.microsoft:QLinearSigmoid", "DequantizeLinear QuantizeLinear Sigmoid"),
    row("com.microsoft:QLinearLeakyRelu", "DequantizeLinear QuantizeLinear LeakyRelu"),
    row("com.microsoft:QLinearSoftmax",
        "DequantizeLinear QuantizeLinear Softmax Flatten Reshape Shape"),
    row("com.microsoft:QLinearAveragePool",
        "DequantizeLinear QuantizeLinear AveragePool Transpose"),
    row("com.microsoft:QLinearGlobalAveragePool",
        "DequantizeLinear QuantizeLinear GlobalAveragePool Transpose"),
};

}  // namespace

ValueId lower_quantized(Builder& graph, const QuantizedNode& quantized) {
  return Lowering(graph, quantized).run();
}

std::span<const OpRow> lowered_quantized_ops() { return selected<kRows>(); }

}  // namespace onnxrun
