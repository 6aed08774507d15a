// Elementwise operators on quantised values.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/quantization/fused.hpp"

namespace onnxrun {
namespace {

Kernel by_floats(Prepare& op, const QuantizedBinary& how) {
  Composite graph(op);
  const auto apply = [&](std::string_view name, ValueId x, Quantization by) {
    return graph.add(name, {x, graph.scalar(by.scale, DType::float32),
                            graph.scalar(by.zero, by.is_signed ? DType::int8 : DType::uint8)});
  };
  const ValueId y =
      graph.add(how.multiply ? "Mul" : "Add", {apply("DequantizeLinear", graph.input(0), how.a),
                                               apply("DequantizeLinear", graph.input(1), how.b)});
  return graph.finish({apply("QuantizeLinear", y, how.y)});
}

Kernel quantized_binary(Prepare& op) {
  const Attributes& attributes = op.attributes();
  const auto operand = [&](size_t index, DType dtype) {
    return Quantization{attributes.reals("scales")[index],
                        static_cast<int32_t>(attributes.integers("zeros")[index]),
                        dtype == DType::int8};
  };
  const DType dtype = attributes.element_type("to");
  const QuantizedBinary how{attributes.integer("multiply") != 0, operand(0, op.dtype(0)),
                            operand(1, op.dtype(1)), operand(2, dtype)};
  if (op.shape(0) != op.shape(1)) return by_floats(op, how);
  op.output(0, dtype, op.shape(0));
  op.allow_in_place(0, 0);
  op.allow_in_place(0, 1);
  return [how](Run& run) {
    run.pool().for_ranges(run.size(0), 0.06, [&](size_t first, size_t last, size_t) {
      combine(how, run.in<uint8_t>(0) + first, run.in<uint8_t>(1) + first,
              run.out<uint8_t>(0) + first, last - first);
    });
  };
}

Kernel look_up(Prepare& op) {
  require(op.size(1) == 256, "the table has shape {}", op.shape(1));
  op.output(0, op.dtype(1), op.shape(0));
  op.allow_in_place(0, 0);
  return [](Run& run) {
    run.pool().for_ranges(run.size(0), 0.3, [&](size_t first, size_t last, size_t) {
      const uint8_t* x = run.in<uint8_t>(0);
      const uint8_t* table = run.in<uint8_t>(1);
      uint8_t* y = run.out<uint8_t>(0);
#pragma GCC unroll 8
      for (size_t i = first; i < last; ++i) y[i] = table[x[i]];
    });
  };
}

void infer_binary(const Infer& op) {
  op.output(0, op.attributes().element_type("to"), broadcast(op.shape(0), op.shape(1)));
}

constexpr AxisRule kBroadcasts{.kind = AxisRule::Kind::elementwise, .all_inputs = true};

constexpr OpRow kRows[] = {
    {kQuantizedBinary,
     {1},
     quantized_binary,
     {infer_binary, always<kBroadcasts>},
     "Add Mul QuantizeLinear DequantizeLinear"},
    {kLookUp, {1}, look_up, kEachElement},
};

}  // namespace

std::span<const OpRow> quantized_elementwise_ops() { return selected<kRows>(); }

}  // namespace onnxrun
