// Operators that report a shape.

#include "ops/families/shape/shape.hpp"

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"

namespace onnxrun {

Shape reported_axes(const Node& shape, const Shape& list) {
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = shape.attributes.integer_or(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + std::ssize(list) : axis, 0, std::ssize(list));
  };
  return list.slice(bound("start", 0), bound("end", kMaxRank));
}

namespace {

void infer_shape(const Infer& op) {
  if (!op.has_rank(0)) return op.output(0, {kUnknown});
  const Shape sizes = reported_axes(op.node(), op.shape(0));
  op.output(0, {std::ssize(sizes)});
  op.elements(sizes);
}

Kernel shape_of(Prepare& op) {
  const Shape sizes = reported_axes(op.node(), op.shape(0));
  op.output(0, DType::int64, {std::ssize(sizes)});
  return [sizes](Run& run) { std::ranges::copy(sizes, run.out<int64_t>(0)); };
}

void infer_size(const Infer& op) {
  op.output(0, {});
  if (op.has_rank(0)) op.elements(Shape{op.count(0)});
}

Kernel element_count(Prepare& op) {
  op.output(0, DType::int64, {});
  return [](Run& run) { *run.out<int64_t>(0) = static_cast<int64_t>(run.size(0)); };
}

constexpr OpRow kRows[] = {
    {"Shape",
     {1, 13, 15, 19, 21, 23, 24, 25},
     shape_of,
     {.shape = infer_shape, .any_rank = true},
     {},
     Purity::shape_only},
    {"Size",
     {1, 13, 19, 21, 23, 24, 25},
     element_count,
     {.shape = infer_size, .any_rank = true},
     {},
     Purity::shape_only},
};

}  // namespace

std::span<const OpRow> shape_ops() { return selected<kRows>(); }

}  // namespace onnxrun
