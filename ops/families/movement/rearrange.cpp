// Operators that are one strided copy.

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"

namespace onnxrun {
namespace {

Move transpose(const Infer& op) {
  const Shape& from = op.shape(0);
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

void infer_transpose(const Infer& op) {
  if (op.has_rank(0)) return infer_move(op);
  const size_t rank = op.attributes().integers("perm").size();
  if (rank > 0) op.output(0, Shape::filled(rank, kUnknown));
}

Move slice(const Infer& op) {
  const Shape starts = op.list(1, "starts");
  const Shape ends = op.list(2, "ends");
  const bool has_axes = op.has_input(3) || op.attributes().has("axes");
  const Shape axes =
      resolve_axes(has_axes ? op.list(3, "axes") : all_axes(starts.size()), op.shape(0).size());
  const Shape steps = op.has_input(4) ? op.list(4) : Shape::filled(starts.size(), 1);
  require(
      ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
      "starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);

  Shape shape = op.shape(0);
  Shape strides = strides_of(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = shape[axes[i]];
    const int64_t step = steps[i];
    require(step != 0, "steps {} must not contain 0", steps);
    if (size == 0) continue;
    if (!is_known(Shape{size, starts[i], ends[i], step})) {
      const bool takes_all = starts[i] == 0 && ends[i] == INT64_MAX && step == 1;
      if (!takes_all) shape[axes[i]] = kUnknown;
      continue;
    }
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

void infer_slice(const Infer& op) {
  op.output(0, Shape::filled(op.rank(0), kUnknown));
  infer_move_reading<3>(op);
}

AxisRule slice_axes(const Node& /*node*/, const Graph& /*graph*/) {
  return {.kind = AxisRule::Kind::axes, .argument = 3, .growth = 0.5};
}

Move expand(const Infer& op) {
  const Shape wanted = op.list(1);
  require(std::ranges::all_of(wanted, [](int64_t size) { return size >= 0 || !is_known(size); }),
          "the shape {} has a negative size", wanted);
  const Shape shape = broadcast(op.shape(0), wanted);
  return {shape, shape, broadcast_strides(op.shape(0), shape)};
}

Shape tile_repeats(const Infer& op) {
  if (op.version() >= 6) return op.list(1);
  Shape repeats = Shape::filled(op.rank(0), 1);
  repeats[resolve_axis(to_integer(op.read(2)), repeats.size())] = to_integer(op.read(1));
  return repeats;
}

Shape tiled_shape(const Infer& op) {
  const Shape repeats = tile_repeats(op);
  Shape shape = op.shape(0);
  require(repeats.size() == shape.size(), "repeats {} do not fit an input of shape {}", repeats,
          shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(repeats[axis] >= 0 || !is_known(repeats[axis]), "repeats {} must not be negative",
            repeats);
    shape[axis] = count_of({shape[axis], repeats[axis]});
  }
  return shape;
}

void infer_tile(const Infer& op) {
  const bool is_sized = op.version() >= 6 ? op.has_list(1) : op.is_known(1) && op.is_known(2);
  op.output(0, is_sized ? tiled_shape(op) : Shape::filled(op.rank(0), kUnknown));
}

AxisRule tile_axes(const Node& node, const Graph& /*graph*/) {
  if (node.version < 6) return {};
  return {.kind = AxisRule::Kind::lists, .entries = {1}, .growth = 4};
}

Kernel tile(Prepare& op) {
  const Shape& from = op.shape(0);
  const Shape repeats = tile_repeats(op);
  const Shape shape = tiled_shape(op);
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
  explicit Blocks(const Infer& op)
      : side(op.attributes().integer("blocksize")),
        channels_first(op.attributes().has("mode") &&
                       op.attributes().choice("mode", {"DCR", "CRD"}) == 1) {
    require(op.shape(0).size() == 4, "the input must have rank 4, but has shape {}", op.shape(0));
    require(side > 0, "blocksize must be positive, but is {}", side);
    area = Shape{side, side}.elements();
  }
  int64_t side;
  int64_t area;
  bool channels_first;
};

Move depth_to_space(const Infer& op) {
  const Blocks blocks(op);
  const Shape& x = op.shape(0);
  require(may_divide(x[1], blocks.area), "{} channels do not fill blocks of {}", x[1], blocks.area);
  const int64_t channels = computed(std::divides(), x[1], blocks.area);
  const int64_t side = blocks.side;
  Move move = blocks.channels_first
                  ? Move::transposing({x[0], channels, side, side, x[2], x[3]}, {0, 1, 4, 2, 5, 3})
                  : Move::transposing({x[0], side, side, channels, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
  move.shape = {x[0], channels, count_of({x[2], side}), count_of({x[3], side})};
  return move;
}

Move space_to_depth(const Infer& op) {
  const Blocks blocks(op);
  const Shape& x = op.shape(0);
  const int64_t side = blocks.side;
  require(may_divide(x[2], side) && may_divide(x[3], side),
          "blocksize {} does not divide an image of {} by {}", side, x[2], x[3]);
  const Shape order = blocks.channels_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  const int64_t rows = computed(std::divides(), x[2], side);
  const int64_t columns = computed(std::divides(), x[3], side);
  Move move = Move::transposing({x[0], x[1], rows, side, columns, side}, order);
  move.shape = {x[0], count_of({x[1], blocks.area}), rows, columns};
  return move;
}

// The passes that cancel Transposes use what its row lists.
constexpr OpRow kRows[] = {
    {"Transpose",
     {1, 13, 21, 23, 24, 25},
     moved<transpose>,
     {infer_transpose, nullptr, Role::moves, true},
     "Expand Gather"},
    {"Slice", {1, 10, 11, 13}, moved<slice>, {infer_slice, slice_axes, Role::moves}},
    {"Expand", {8, 13}, moved<expand>},
    {"Tile", {1, 6, 13}, tile, {infer_tile, tile_axes, Role::moves}},
    {"DepthToSpace", {1, 11, 13, 28}, moved<depth_to_space>},
    {"SpaceToDepth", {1, 13, 28}, moved<space_to_depth>},
};

}  // namespace

std::span<const OpRow> rearrange_ops() { return selected<kRows>(); }

}  // namespace onnxrun
