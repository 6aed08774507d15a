// Operators that change a shape and leave the elements where they are.

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"

namespace onnxrun {
namespace {

Move reshape(const Operands& op) {
  const Shape& from = op.shape;
  const Shape wanted = op.list(1, "shape");
  const bool zero_copies = op.attributes().integer_or("allowzero", 0) == 0;
  Shape shape = wanted;
  int64_t* inferred = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      require(axis < from.size(), "the 0 in {} copies an axis that {} lacks", wanted, from);
      shape[axis] = from[axis];
    } else if (shape[axis] < 0) {
      require(shape[axis] == -1 && inferred == nullptr,
              "the shape {} may have one -1 and no other negative size", wanted);
      inferred = &(shape[axis] = 1);
    }
  }
  const int64_t size = from.elements();
  if (inferred != nullptr) {
    const int64_t known = shape.elements();
    require(known > 0, "the -1 in {} could be any size for an input of shape {}", wanted, from);
    *inferred = size / known;
  }
  require(shape.elements() == size, "cannot reshape {} to {}", from, wanted);
  return Move::reshaping(shape);
}

Move flatten(const Operands& op) {
  const Shape& shape = op.shape;
  const int64_t given = op.attributes().integer("axis");
  const size_t axis = given == shape.size() ? shape.size() : resolve_axis(given, shape.size());
  return Move::reshaping({shape.elements(0, axis), shape.elements(axis)});
}

Move squeeze(const Operands& op) {
  const Shape& from = op.shape;
  const uint32_t mask = axis_mask(resolve_axis_set(op.list(1, "axes"), from.size()));
  Shape shape;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (mask != 0 ? (mask >> axis & 1) == 0 : from[axis] != 1) {
      shape.push_back(from[axis]);
    } else {
      require(from[axis] == 1, "cannot squeeze axis {} of {}, whose size is not 1", axis, from);
    }
  }
  return Move::reshaping(shape);
}

Move unsqueeze(const Operands& op) {
  const Shape axes = op.list(1, "axes");
  Shape shape = Shape::filled(op.shape.size() + axes.size(), 1);
  const uint32_t mask = axis_mask(resolve_axes(axes, shape.size()));
  const int64_t* next = op.shape.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) == 0) shape[axis] = *next++;
  }
  return Move::reshaping(shape);
}

constexpr OpRow kRows[] = {
    {"Reshape", {1, 5, 13, 14, 19, 21, 23, 24, 25}, moved<reshape>},
    {"Flatten", {1, 9, 11, 13, 21, 23, 24, 25}, moved<flatten>},
    {"Squeeze", {1, 11, 13, 21, 23, 24, 25}, moved<squeeze>},
    {"Unsqueeze", {1, 11, 13, 21, 23, 24, 25}, moved<unsqueeze>},
};

}  // namespace

std::span<const OpRow> reshape_ops() { return selected<kRows>(); }

}  // namespace onnxrun
