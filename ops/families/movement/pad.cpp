// Growing and cropping a tensor at its borders.

#include <vector>

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/common/shape_rules.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"

namespace onnxrun {
namespace {

enum class Mode : uint8_t { constant, reflect, edge, wrap };

// What each axis gains at its two ends. A negative amount crops.
struct Margins {
  explicit Margins(size_t rank) : before(Shape::filled(rank, 0)), after(before) {}

  Shape around(Shape shape) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_known(shape[axis])) {
        if (__int128{before[axis]} + after[axis] != 0) shape[axis] = kUnknown;
        continue;
      }
      const __int128 size = __int128{shape[axis]} + before[axis] + after[axis];
      require(size >= 0 && size <= INT64_MAX, "pads of {} and {} do not fit an axis of {}",
              before[axis], after[axis], shape[axis]);
      shape[axis] = static_cast<int64_t>(size);
    }
    return shape;
  }

  Shape before;
  Shape after;
};

// Plans the copies that fill the output around the part of it that comes from the input. That
// box grows an axis at a time, so each border also covers the corners of the earlier ones.
class Borders {
 public:
  Borders(DType dtype, Mode mode, const Shape& shape, const Shape& origin, const Shape& box)
      : dtype_(dtype), mode_(mode), strides_(strides_of(shape)), origin_(origin), box_(box) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t first = origin_[axis];
      const int64_t length = box_[axis];
      origin_[axis] = 0;
      grow(axis, first + length - 1, 1, length, shape[axis] - first - length);
      grow(axis, first, -1, length, first);
      box_[axis] = shape[axis];
    }
  }

  std::vector<StridedCopy> copies;

 private:
  // Adds `count` positions beyond `edge`, the last of `length` original ones in `direction`.
  void grow(size_t axis, int64_t edge, int64_t direction, int64_t length, int64_t count) {
    // Writes `size` positions from `to` outwards, reading at `from` and on by `step`. All are
    // counted from the edge.
    const auto copy = [&](int64_t to, int64_t size, int64_t from, int64_t step) {
      if (size == 0) return;
      if (direction < 0) {
        to += size - 1;
        from += (size - 1) * step;
      }
      add(axis, edge + direction * to, size, edge + direction * from, step);
    };
    if (mode_ == Mode::constant || mode_ == Mode::edge || length == 1) return copy(1, count, 0, 0);

    int64_t done = 0;
    if (mode_ == Mode::reflect) copy(1, done = std::min(count, length - 1), -1, -1);
    // The rest repeats what is there, in stretches that double.
    const int64_t period = mode_ == Mode::reflect ? 2 * (length - 1) : length;
    while (done < count) {
      const int64_t shift = (length + done) / period * period;
      const int64_t size = std::min(shift, count - done);
      copy(done + 1, size, done + 1 - shift, 1);
      done += size;
    }
  }

  void add(size_t axis, int64_t to, int64_t size, int64_t from, int64_t step) {
    int64_t corner = 0;
    for (size_t each = 0; each < box_.size(); ++each) corner += origin_[each] * strides_[each];
    Shape counts = box_;
    counts[axis] = size;
    Shape steps = mode_ == Mode::constant ? Shape::filled(box_.size(), 0) : strides_;
    steps[axis] *= step;
    const int64_t source = mode_ == Mode::constant ? 0 : corner + from * strides_[axis];
    copies.emplace_back(dtype_, counts, steps, strides_, source, corner + to * strides_[axis]);
  }

  DType dtype_;
  Mode mode_;
  Shape strides_;
  Shape origin_;
  Shape box_;
};

// Negative margins crop first, and the borders are made from what is left. `value` fills constant
// borders unless the node has a third input.
Kernel pad_by(Prepare& op, const Margins& margins, Mode mode, const Tensor& value) {
  const DType dtype = op.dtype(0);
  const Shape& from = op.shape(0);
  const Shape source = strides_of(from);
  const Shape shape = margins.around(from);
  Shape kept = from;
  Shape origin = from;
  int64_t skipped = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t before = margins.before[axis];
    const int64_t after = margins.after[axis];
    const int64_t first = -std::clamp<int64_t>(before, -from[axis], 0);
    kept[axis] = from[axis] - first + std::clamp<int64_t>(after, first - from[axis], 0);
    origin[axis] = std::clamp<int64_t>(before, 0, shape[axis]);
    skipped += first * source[axis];
  }
  if (shape == kept || shape.elements() == 0) {
    return move_output(op, {shape, shape, source, skipped});
  }
  require(mode == Mode::constant || kept.elements() > 0,
          "only a constant can pad what is left of {}, which is empty", from);

  op.output(0, dtype, shape);
  const Shape target = strides_of(shape);
  int64_t corner = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) corner += origin[axis] * target[axis];
  const StridedCopy inside(dtype, kept, source, target, skipped, corner);
  const bool given = op.has_input(2) && op.size(2) > 0;
  return [inside, mode, value, given,
          borders = Borders(dtype, mode, shape, origin, kept).copies](Run& run) {
    std::byte* y = run.out(0);
    inside(run.in(0), y, run.pool());
    const std::byte* filling = mode != Mode::constant ? y : given ? run.in(2) : value.bytes();
    for (const StridedCopy& border : borders) border(filling, y, run.pool());
  };
}

Margins margins_of(const Infer& op) {
  const Shape axes = op.has_input(3) ? resolve_axes(op.list(3), op.rank(0)) : all_axes(op.rank(0));
  const std::span<const int64_t> pads =
      op.has_input(1) ? op.read(1).data<int64_t>()
                      : op.attributes().integers(op.version() == 1 ? "paddings" : "pads");
  require(pads.size() == 2 * axes.size(), "pads {} must have two entries for each of {} axes", pads,
          axes.size());
  Margins margins(op.rank(0));
  for (size_t i = 0; i < axes.size(); ++i) {
    margins.before[axes[i]] = pads[i];
    margins.after[axes[i]] = pads[i + axes.size()];
  }
  return margins;
}

void infer_pad(const Infer& op) {
  if (!op.has_rank(0)) return;
  const bool known = op.is_known(1) && op.is_known(3);
  op.output(0, known ? margins_of(op).around(op.shape(0)) : of_rank(op.rank(0)));
}

AxisRule pad_axes(const Node& node, const Graph& /*graph*/) {
  if (node.version == 1) return {};
  return {.kind = AxisRule::Kind::lists, .argument = 3, .entries = {2}};
}

Kernel pad(Prepare& op) {
  const Attributes& attributes = op.attributes();
  require(!op.has_input(2) || op.size(2) <= 1, "constant_value must be a scalar");
  const auto mode =
      static_cast<Mode>(attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  return pad_by(op, margins_of(op), mode,
                attributes.has("value") ? Tensor::scalar(attributes.real("value")).cast(op.dtype(0))
                                        : Tensor::zeros(op.dtype(0), {}));
}

Shape centred_shape(const Infer& op) {
  Shape shape = op.shape(0);
  const Shape axes = op.attributes().has("axes")
                         ? resolve_axes(op.attributes().integers("axes"), shape.size())
                         : all_axes(shape.size());
  const Shape wanted = op.has_list(1) ? op.list(1) : of_rank(axes.size());
  require(wanted.size() == axes.size(), "the shape {} does not fit the axes {}", wanted, axes);
  for (size_t i = 0; i < axes.size(); ++i) {
    require(wanted[i] >= 0 || !is_known(wanted[i]), "the shape {} has a negative size", wanted);
    shape[axes[i]] = wanted[i];
  }
  return shape;
}

Kernel center_crop_pad(Prepare& op) {
  const Shape shape = centred_shape(op);
  Margins margins(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t growth = shape[axis] - op.shape(0)[axis];
    margins.before[axis] = growth / 2;
    margins.after[axis] = growth - growth / 2;
  }
  return pad_by(op, margins, Mode::constant, Tensor::zeros(op.dtype(0), {}));
}

constexpr OpRow kRows[] = {
    {"Pad", {1, 2, 11, 13, 18, 19, 21, 23, 24, 25}, pad, {infer_pad, pad_axes, Role::moves, true}},
    {"CenterCropPad", {18}, center_crop_pad, {shaped<centred_shape>}},
};

}  // namespace

std::span<const OpRow> pad_ops() { return selected<kRows>(); }

}  // namespace onnxrun
