// Operators that ONNX Runtime had before ONNX did, or that are one standard operator in disguise.

#include "ops/common/arguments.hpp"
#include "ops/common/lowering.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {
namespace {

using Outputs = Lowering::Outputs;

/// An input that may be given as a list of one.
ValueId scalar_input(Lowering& op, size_t index) {
  return op.has_input(index) ? op.graph.reshape(op.input(index), {}) : kNoValue;
}

ValueId list_input(Lowering& op, size_t index) {
  return op.with_list("Reshape", op.graph.cast(op.input(index), DType::int64), {-1});
}

Outputs expand_dims(Lowering& op) {
  return {op.apply("Unsqueeze", op.input(0), list_input(op, 1))};
}

Outputs gather_nd(Lowering& op) {
  return {op.apply("GatherND", op.input(0), op.graph.cast(op.input(1), DType::int64))};
}

Outputs grid_sample(Lowering& op) {
  constexpr std::string_view kModes[] = {"linear", "nearest", "cubic"};
  Attributes attributes = op.attributes;
  attributes.set(
      {"mode", kModes[op.attributes.choice("mode", {"bilinear", "nearest", "bicubic"})]});
  return {op.graph.add("GridSample", {op.input(0), op.input(1)}, std::move(attributes))};
}

Outputs pad(Lowering& op) {
  return {
      op.graph.add("Pad", {op.input(0), list_input(op, 1), scalar_input(op, 2)}, op.attributes)};
}

Outputs range(Lowering& op) {
  const ValueId step = op.has_input(2) ? scalar_input(op, 2) : op.graph.scalar(1, op.dtype(0));
  return {op.apply("Range", scalar_input(op, 0), scalar_input(op, 1), step)};
}

Outputs trilu(Lowering& op) {
  return {op.graph.add("Trilu", {op.input(0), scalar_input(op, 1)}, op.attributes)};
}

Outputs unique(Lowering& op) {
  const Outputs all = op.graph.add_many(4, "Unique", {op.input(0)}, {{"sorted", 0}});
  return {all[0], all[2], all[3]};
}

Outputs conv_transpose_with_dynamic_pads(Lowering& op) {
  enum : size_t { kX, kWeights, kPads, kBias };
  Attributes attributes = op.attributes;
  if (op.has_input(kPads)) attributes.set({"pads", to_integers(op.read(kPads))});
  return {op.graph.add("ConvTranspose", {op.input(kX), op.input(kWeights), op.input(kBias)},
                       std::move(attributes))};
}

/// PyTorch's Tensor.unfold.
Outputs unfold(Lowering& op) {
  const size_t axis = resolve_axis(op.attributes.integer("dim"), op.rank(0));
  const int64_t length = op.shape(0)[axis];
  const int64_t size = op.attributes.integer("size");
  const int64_t step = op.attributes.integer("step");
  require(size > 0 && size <= length && step > 0,
          "cannot take windows of {} in steps of {} from an axis of {}", size, step, length);
  Tensor indices(DType::int64, {(length - size) / step + 1, size});
  int64_t i = 0;
  for (int64_t& index : indices.data<int64_t>()) {
    index = i / size * step + i % size;
    ++i;
  }
  Shape order = all_axes(op.rank(0) + 1);
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  const ValueId windows = op.along(axis, "Gather", op.input(0), op.graph.constant(indices));
  return {op.graph.transpose(windows, order)};
}

constexpr auto kSizes = Lowering::Needs::sizes;

constexpr OpRow kRows[] = {
    lowered<expand_dims>("com.microsoft:ExpandDims", "Reshape Unsqueeze"),
    lowered<gather_nd>("com.microsoft:GatherND", "GatherND"),
    lowered<grid_sample>("com.microsoft:GridSample", "GridSample"),
    lowered<pad>("com.microsoft:Pad", "Pad Reshape"),
    lowered<range>("com.microsoft:Range", "Range Reshape"),
    lowered<trilu>("com.microsoft:Trilu", "Reshape Trilu"),
    lowered<unique>("com.microsoft:Unique", "Unique"),
    lowered<conv_transpose_with_dynamic_pads, kSizes>("com.microsoft:ConvTransposeWithDynamicPads",
                                                      "ConvTranspose"),
    lowered<unfold, kSizes>("com.microsoft:UnfoldTensor", "Gather Transpose"),
};

}  // namespace

std::span<const OpRow> contrib_precursor_ops() { return selected<kRows>(); }

}  // namespace onnxrun
