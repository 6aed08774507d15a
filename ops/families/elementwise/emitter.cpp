#include "ops/families/elementwise/emitter.hpp"

#include "ops/common/axes.hpp"
#include "ops/kernels/program/conversion.hpp"

namespace onnxrun {
namespace {

// The next type to try for an operation that has no lanes for this one.
DType wider(DType dtype) {
  if (is_float(dtype)) return size_of(dtype) < 4 ? DType::float32 : DType::undefined;
  if (size_of(dtype) < 4) return DType::int32;
  return size_of(dtype) == 4 ? DType::int64 : DType::float64;
}

}  // namespace

Term Emitter::constant(double value, DType dtype) {
  alignas(double) std::array<std::byte, sizeof(double)> element{};
  convert(DType::float64, &value, dtype, element.data(), 1);
  return {program_.constant(element.data(), size_of(dtype)), dtype};
}

Term Emitter::cast(Term term, DType dtype, Rounding rounding) {
  if (term.dtype == dtype) return term;
  if (term.scalar != nullptr) {
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    convert(term.dtype, term.scalar->bytes(), dtype, element.data(), 1, rounding);
    return {program_.constant(element.data(), size_of(dtype)), dtype};
  }
  for (const Conversion& step : plan_conversion(term.dtype, dtype, rounding)) {
    if (step.lanes == nullptr) break;
    term.operand = program_.emit(step.lanes, size_of(step.to), {&term.operand, 1}, step.options);
  }
  return {term.operand, dtype};
}

Term Emitter::apply(PickLanes pick, std::span<const Term> terms, std::span<const float> parameters,
                    DType result) {
  DType compute = terms[0].dtype;
  while (pick(compute) == nullptr) {
    compute = wider(compute);
    require(compute != DType::undefined, "{} is not supported here", terms[0].dtype);
  }
  std::array<Program::Operand, 3> operands{};
  size_t count = 0;
  for (const Term& term : terms) operands[count++] = cast(term, compute).operand;
  for (const float parameter : parameters) operands[count++] = constant(parameter, compute).operand;
  const DType written = result == DType::boolean ? result : compute;
  const Term computed{program_.emit(pick(compute), size_of(written), {operands.data(), count}),
                      written};
  return cast(computed, result == DType::undefined ? terms[0].dtype : result);
}

Shape align_legacy(const Node& node, const Shape& first, const Shape& own) {
  if (node.version >= 7) return own;
  if (node.attributes.integer("broadcast") == 0) {
    require(first == own, "shapes {} and {} are incompatible without the attribute broadcast=1",
            first, own);
    return own;
  }
  if (own.elements() == 1) return {};
  Shape aligned = own;
  if (node.attributes.has("axis")) {
    const size_t axis = resolve_axis(node.attributes.integer("axis"), first.size());
    while (axis + aligned.size() < first.size()) aligned.push_back(1);
  }
  require(broadcasts_to(aligned, first), "cannot broadcast shape {} to {}", own, first);
  return aligned;
}

}  // namespace onnxrun
