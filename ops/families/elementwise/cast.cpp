#include "ops/families/elementwise/cast.hpp"

#include "ops/common/operator.hpp"
#include "ops/families/elementwise/cast_text.hpp"
#include "ops/families/elementwise/chain.hpp"
#include "ops/families/elementwise/emitter.hpp"
#include "ops/families/families.hpp"
#include "ops/kernels/program/conversion.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {
namespace {

DType target_of(const Node& node) {
  if (node.version >= 6) return node.attributes.element_type("to");
  // The first version spells the type out, as TensorProto does.
  return static_cast<DType>(
      1 +
      node.attributes.choice("to", {"FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64",
                                    "STRING", "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"}));
}

Rounding rounding_of(const Attributes& attributes) {
  Rounding rounding{attributes.integer_or("saturate", 1) != 0};
  if (attributes.has("round_mode")) {
    rounding.e8m0_mode =
        static_cast<Rounding::Mode>(attributes.choice("round_mode", {"up", "down", "nearest"}));
  }
  return rounding;
}

void check_numeric(DType dtype) {
  require(is_float(dtype) || is_integer(dtype) || dtype == DType::boolean, "cannot cast to {}",
          dtype);
}

Program cast_program(DType from, DType to, const Shape& shape, Rounding rounding) {
  check_numeric(to);
  Program program(shape);
  const Term input{program.input(0, size_of(from), shape), from};
  program.finish(Emitter(program).cast(input, to, rounding).operand);
  return program;
}

Kernel cast_to(Prepare& op, DType to) {
  if (op.dtype(0) == to) {
    op.view(0, 0, op.shape(0));
    return {};
  }
  const Rounding rounding = rounding_of(op.attributes());
  if (op.dtype(0) != DType::string && to != DType::string) {
    return bind_chain(op, {cast_program(op.dtype(0), to, op.shape(0), rounding), to, op.shape(0)});
  }
  op.output(0, to, op.shape(0));
  if (to == DType::string) return [](Run& run) { format_numbers(run.input(0), run.output(0)); };
  return [rounding](Run& run) { parse_numbers(run.input(0), run.output(0), rounding); };
}

Term emit_cast(Emitter& emitter, const Node& node, std::span<const Term> inputs) {
  check_numeric(target_of(node));
  return emitter.cast(inputs[0], target_of(node), rounding_of(node.attributes));
}

Kernel cast_strings(Prepare& op) {
  const DType to = target_of(op.node());
  if (op.dtype(0) != DType::string && to != DType::string) return {};
  // A view has no kernel, but an empty one would mean that this function has declined.
  Kernel kernel = cast_to(op, to);
  return kernel ? kernel : [](Run& /*run*/) {};
}

Kernel cast_like(Prepare& op) { return cast_to(op, op.dtype(1)); }

Kernel bit_cast(Prepare& op) {
  const DType to = op.attributes().element_type("to");
  require(bits_of(to) == bits_of(op.dtype(0)), "cannot take {} as {}, which has another width",
          op.dtype(0), to);
  op.output(0, to, op.shape(0));
  op.allow_in_place(0, 0);
  return [to](Run& run) {
    // Any byte but zero is true.
    convert(to == DType::boolean ? DType::uint8 : to, run.in(0), to, run.out(0), run.size(0));
  };
}

// Shapes are often cast between the two types of index.
void infer_cast(const Infer& op) {
  op.output(0, op.shape(0));
  if (!op.has_elements(0)) return;
  const DType to = target_of(op.node());
  if (to != DType::int64 && to != DType::int32) return;
  Shape list = op.list(0);
  for (int64_t& entry : list) {
    if (to == DType::int32 && entry != static_cast<int32_t>(entry)) entry = kUnknown;
  }
  op.elements(list);
}

constexpr Rules kKeepsShape{like_input, always<AxisRule{AxisRule::Kind::elementwise}>, Role::other,
                            true};

constexpr OpRow kRows[] = {
    {"Cast",
     {1, 6, 9, 13, 19, 21, 23, 24, 25, 28},
     elementwise<emit_cast, nullptr, cast_strings>,
     {infer_cast, elementwise_axes}},
    {"CastLike", {15, 19, 21, 23, 24, 25}, cast_like, kKeepsShape},
    {"BitCast", {26}, bit_cast, kKeepsShape},
};

}  // namespace

Node make_cast(ValueId input, ValueId output, DType dtype) {
  static constexpr OpRow kCast = kRows[0];
  return {.op = "Cast",
          .opset = kNewestOpset,
          .inputs = {input},
          .outputs = {output},
          .attributes = {{"to", static_cast<int>(dtype)}},
          .version = kNewestOpset,
          .row = &kCast};
}

Tensor cast_tensor(const Tensor& tensor, DType dtype) {
  Tensor result(dtype, tensor.shape());
  cast_elements(tensor.dtype(), tensor.bytes(), dtype, result.bytes(), tensor.size());
  return result;
}

std::span<const OpRow> cast_ops() { return selected<kRows>(); }

}  // namespace onnxrun
