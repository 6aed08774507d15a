// The products that ONNX Runtime's extended level writes, taken apart for our own fusions.

#include "ops/common/arguments.hpp"
#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

/// Those of `parameters` that the activation does not have are ignored.
ValueId activate(Lowering& op, ValueId x, const Attributes& parameters) {
  if (!op.attributes.has("activation")) return x;
  const std::string& name = op.attributes.text("activation");
  const std::span<const Schema> schemas = op.graph.registry().schemas(name);
  require(!schemas.empty() && lists(op.node.row->needs, name),
          "\"{}\" is no activation of this operator", name);
  Attributes attributes;
  for (const Attribute& parameter : parameters) {
    if (schemas.back().attributes.has(parameter.name)) attributes.set(parameter);
  }
  return op.graph.add(name, {x}, std::move(attributes));
}

Outputs fused_conv(Lowering& op) {
  ValueId y = op.graph.add("Conv", {op.input(0), op.input(1), op.input(2)},
                           op.attributes_without("activation activation_params"));
  y = op.plus(y, op.input(3));
  const std::span<const float> given = op.attributes.reals("activation_params");
  if (op.attributes.has("activation") && op.attributes.text("activation") == "Clip") {
    require(given.size() == 2, "Clip needs 2 activation_params, not {}", given.size());
    return {op.apply("Clip", y, op.graph.scalar(given[0], op.dtype(0)),
                     op.graph.scalar(given[1], op.dtype(0)))};
  }
  Attributes parameters;
  if (!given.empty()) parameters.set({"alpha", given[0]});
  if (given.size() > 1) parameters.set({"beta", given[1]});
  return {activate(op, y, parameters)};
}

Outputs fused_gemm(Lowering& op) {
  constexpr std::string_view kPrefix = "activation_";
  Attributes own;
  Attributes parameters;
  for (Attribute attribute : op.attributes_without("activation")) {
    const bool is_parameter = attribute.name.starts_with(kPrefix);
    if (is_parameter) attribute.name.erase(0, kPrefix.size());
    (is_parameter ? parameters : own).set(std::move(attribute));
  }
  const ValueId y = op.graph.add("Gemm", {op.input(0), op.input(1), op.input(2)}, std::move(own));
  return {activate(op, y, parameters)};
}

Outputs fused_mat_mul(Lowering& op) {
  const bool transposes[] = {op.attributes.integer("transA") != 0,
                             op.attributes.integer("transB") != 0};
  const bool moves_batch[] = {op.attributes.integer_or("transBatchA", 0) != 0,
                              op.attributes.integer_or("transBatchB", 0) != 0};
  for (const size_t i : {0, 1}) {
    if ((transposes[i] || moves_batch[i]) && !op.has_rank(i)) return {};
  }
  ValueId operands[] = {op.input(0), op.input(1)};
  for (const size_t i : {0, 1}) {
    if (!moves_batch[i] && (!transposes[i] || op.rank(i) < 2)) continue;
    Shape order = all_axes(op.rank(i));
    if (moves_batch[i]) {
      require(order.size() >= 3, "transBatch needs a batch axis, which input {} lacks", i);
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    }
    if (transposes[i]) std::swap(order[order.size() - 2], order.back());
    operands[i] = op.graph.transpose(operands[i], order);
  }
  const ValueId y = op.apply("MatMul", operands[0], operands[1]);
  return {op.times(y, op.attributes.real("alpha"), op.dtype(0))};
}

constexpr OpRow kRows[] = {
    lowered<fused_conv>("com.microsoft:FusedConv",
                        "Add Clip Conv HardSigmoid HardSwish LeakyRelu Relu Sigmoid Tanh"),
    lowered<fused_gemm>("com.microsoft:FusedGemm",
                        "Celu Elu Gemm HardSigmoid HardSwish LeakyRelu ParametricSoftplus Relu "
                        "ScaledTanh Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu"),
    lowered<fused_mat_mul>("com.microsoft:FusedMatMul", "MatMul Mul Transpose"),
    lowered<fused_mat_mul>("com.microsoft:TransposeMatMul", "MatMul Mul Transpose"),
};

}  // namespace

std::span<const OpRow> contrib_fused_layer_ops() { return selected<kRows>(); }

}  // namespace onnxrun
