// Operators that are one strided copy.

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"

namespace onnxrun {
namespace {

Move transpose(const Operands& op) {
  const Shape& from = op.shape;
  Shape order = all_axes(from.size());
  std::ranges::reverse(order);
  if (const auto perm = op.attributes().integers("perm"); !perm.empty()) {
    const auto is_axis = [&](int64_t axis) {
      return axis >= -std::ssize(from) && axis < std::ssize(from);
    };
    require(perm.size() == from.size() && std::ranges::all_of(perm, is_axis),
            "perm {} does not fit an input of shape {}", perm, from);
    order = resolve_axes(perm, from.size());
  }
  return Move::transposing(from, order);
}

Move slice(const Operands& op) {
  const Shape starts = op.list(1, "starts");
  const Shape ends = op.list(2, "ends");
  const bool has_axes = op.has_input(3) || op.attributes().has("axes");
  const Shape axes =
      resolve_axes(has_axes ? op.list(3, "axes") : all_axes(starts.size()), op.shape.size());
  const Shape steps = op.has_input(4) ? op.list(4) : Shape::filled(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);

  Shape shape = op.shape;
  Shape strides = strides_of(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = shape[axes[i]];
    const int64_t step = steps[i];
    require(step != 0, "steps {} must not contain 0", steps);
    if (size == 0) continue;
    const auto position = [size](int64_t given) { return given < 0 ? given + size : given; };
    const int64_t highest = step > 0 ? size : size - 1;
    const int64_t start = std::clamp<int64_t>(position(starts[i]), 0, highest);
    const int64_t end = std::clamp<int64_t>(position(ends[i]), step > 0 ? 0 : -1, highest);
    const int64_t distance = step > 0 ? end - start : start - end;
    shape[axes[i]] = distance > 0 ? std::abs((distance - 1) / step) + 1 : 0;
    offset += start * strides[axes[i]];
    strides[axes[i]] *= step;
  }
  return {shape, shape, strides, offset};
}

Move expand(const Operands& op) {
  const Shape wanted = op.list(1);
  require(std::ranges::all_of(wanted, [](int64_t size) { return size >= 0; }),
          "the shape {} has a negative size", wanted);
  const Shape shape = broadcast(op.shape, wanted);
  return {shape, shape, broadcast_strides(op.shape, shape)};
}

Shape tile_repeats(Prepare& op) {
  if (op.version() >= 6) return read_list(op, 1);
  Shape repeats = Shape::filled(op.rank(0), 1);
  repeats[resolve_axis(to_integer(op.read(2)), repeats.size())] = to_integer(op.read(1));
  return repeats;
}

Kernel tile(Prepare& op) {
  const Shape& from = op.shape(0);
  const Shape repeats = tile_repeats(op);
  require(repeats.size() == from.size(), "repeats {} do not fit an input of shape {}", repeats,
          from);
  Shape shape = from;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    require(repeats[axis] >= 0, "repeats {} must not be negative", repeats);
    shape[axis] = Shape{from[axis], repeats[axis]}.elements();
  }

  const Shape source = strides_of(from);
  const Shape target = strides_of(shape);
  std::array<CopyAxis, StridedCopy::kMaxAxes> axes;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    axes[2 * axis] = {repeats[axis], 0, from[axis] * target[axis]};
    axes[2 * axis + 1] = {from[axis], source[axis], target[axis]};
  }
  return copy_output(op, shape, StridedCopy(op.dtype(0), std::span(axes).first(2 * from.size())));
}

// The arguments of DepthToSpace and SpaceToDepth.
struct Blocks {
  explicit Blocks(const Operands& op)
      : side(op.attributes().integer("blocksize")),
        channels_first(op.attributes().has("mode") &&
                       op.attributes().choice("mode", {"DCR", "CRD"}) == 1) {
    require(op.shape.size() == 4, "the input must have rank 4, but has shape {}", op.shape);
    require(side > 0, "blocksize must be positive, but is {}", side);
    area = Shape{side, side}.elements();
  }
  int64_t side;
  int64_t area;
  bool channels_first;
};

Move depth_to_space(const Operands& op) {
  const Blocks blocks(op);
  const Shape& x = op.shape;
  require(x[1] % blocks.area == 0, "{} channels do not fill blocks of {}", x[1], blocks.area);
  const int64_t channels = x[1] / blocks.area;
  const int64_t side = blocks.side;
  Move move = blocks.channels_first
                  ? Move::transposing({x[0], channels, side, side, x[2], x[3]}, {0, 1, 4, 2, 5, 3})
                  : Move::transposing({x[0], side, side, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
  move.shape = {x[0], channels, x[2] * side, x[3] * side};
  return move;
}

Move space_to_depth(const Operands& op) {
  const Blocks blocks(op);
  const Shape& x = op.shape;
  const int64_t side = blocks.side;
  require(x[2] % side == 0 && x[3] % side == 0, "blocksize {} does not divide an image of {} by {}",
          side, x[2], x[3]);
  const Shape order = blocks.channels_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  Move move = Move::transposing({x[0], x[1], x[2] / side, side, x[3] / side, side}, order);
  move.shape = {x[0], x[1] * blocks.area, x[2] / side, x[3] / side};
  return move;
}

// The passes that cancel Transposes use what its row lists.
constexpr OpRow kRows[] = {
    {"Transpose", {1, 13, 21, 23, 24, 25}, moved<transpose>, Purity::pure, "Expand Gather"},
    {"Slice", {1, 10, 11, 13}, moved<slice>},
    {"Expand", {8, 13}, moved<expand>},
    {"Tile", {1, 6, 13}, tile},
    {"DepthToSpace", {1, 11, 13, 28}, moved<depth_to_space>},
    {"SpaceToDepth", {1, 13, 28}, moved<space_to_depth>},
};

}  // namespace

std::span<const OpRow> rearrange_ops() { return selected<kRows>(); }

}  // namespace onnxrun
