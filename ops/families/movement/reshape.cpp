// Operators that change a shape and leave the elements where they are.

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"

namespace onnxrun {
namespace {

// What is left of `size` elements for the -1, after a symbol on both sides has cancelled.
int64_t size_left(Shape from, Shape others) {
  for (int64_t& size : others) {
    auto* const same =
        std::ranges::find_if(from, [&](int64_t each) { return same_size(size, each); });
    if (!is_known(size) && same != from.end()) size = *same = 1;
  }
  const int64_t rest = count_of(others);
  return rest == 1 ? count_of(from) : computed(std::divides(), count_of(from), rest);
}

Move reshape(const Infer& op) {
  const Shape from = op.has_rank(0) ? op.shape(0) : Shape::filled(kMaxRank, kUnknown);
  const Shape wanted = op.list(1, "shape");
  const bool zero_copies = op.attributes().integer_or("allowzero", 0) == 0;
  Shape shape = wanted;
  int64_t* inferred = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_known(shape[axis])) {
      if (zero_copies && axis < from.size()) shape[axis] = either(shape[axis], from[axis]);
    } else if (shape[axis] == 0 && zero_copies) {
      require(axis < from.size(), "the 0 in {} copies an axis that {} lacks", wanted, from);
      shape[axis] = from[axis];
    } else if (shape[axis] < 0) {
      require(shape[axis] == -1 && inferred == nullptr,
              "the shape {} may have one -1 and no other negative size", wanted);
      inferred = &(shape[axis] = 1);
    }
  }
  if (inferred != nullptr) {
    require(count_of(shape) != 0, "the -1 in {} could be any size for an input of shape {}", wanted,
            from);
    *inferred = size_left(from, shape);
  }
  require(may_equal(count_of(shape), count_of(from)), "cannot reshape {} to {}", from, wanted);
  return Move::reshaping(shape);
}

Move flatten(const Infer& op) {
  if (!op.has_rank(0)) return Move::reshaping({kUnknown, kUnknown});
  const Shape& shape = op.shape(0);
  const int64_t given = op.attributes().integer("axis");
  const size_t axis = given == shape.size() ? shape.size() : resolve_axis(given, shape.size());
  return Move::reshaping({count_of(shape, 0, axis), count_of(shape, axis)});
}

Move squeeze(const Infer& op) {
  const Shape& from = op.shape(0);
  const uint32_t mask = axis_mask(resolve_axis_set(op.list(1, "axes"), from.size()));
  Shape shape;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (mask != 0 ? (mask >> axis & 1) == 0 : from[axis] != 1) {
      shape.push_back(from[axis]);
    } else {
      require(may_equal(from[axis], 1), "cannot squeeze axis {} of {}, whose size is not 1", axis,
              from);
    }
  }
  return Move::reshaping(shape);
}

// Without axes, the rank depends on which sizes are 1.
void infer_squeeze(const Infer& op) {
  if (op.is_known(1) && (is_known(op.shape(0)) || !op.list(1, "axes").empty())) infer_move(op);
}

Move unsqueeze(const Infer& op) {
  const Shape axes = op.list(1, "axes");
  Shape shape = Shape::filled(op.shape(0).size() + axes.size(), 1);
  const uint32_t mask = axis_mask(resolve_axes(axes, shape.size()));
  const int64_t* next = op.shape(0).begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) == 0) shape[axis] = *next++;
  }
  return Move::reshaping(shape);
}

constexpr AxisRule kSqueezeAxes{.kind = AxisRule::Kind::axes, .argument = 1, .drops_axes = true};
constexpr Rules kOfAnyRank{.shape = infer_move, .role = Role::reshapes, .any_rank = true};

constexpr OpRow kRows[] = {
    {"Reshape", {1, 5, 13, 14, 19, 21, 23, 24, 25}, moved<reshape>, kOfAnyRank},
    {"Flatten", {1, 9, 11, 13, 21, 23, 24, 25}, moved<flatten>, kOfAnyRank},
    {"Squeeze",
     {1, 11, 13, 21, 23, 24, 25},
     moved<squeeze>,
     {infer_squeeze, always<kSqueezeAxes>, Role::reshapes}},
    {"Unsqueeze",
     {1, 11, 13, 21, 23, 24, 25},
     moved<unsqueeze>,
     {infer_move_reading<1>, nullptr, Role::reshapes}},
};

}  // namespace

std::span<const OpRow> reshape_ops() { return selected<kRows>(); }

}  // namespace onnxrun
