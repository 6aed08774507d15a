// Joining tensors along an axis, and cutting one apart.

#include "ops/families/movement/concat.hpp"

#include <vector>

#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/parts.hpp"

namespace onnxrun {
namespace {

// The shape that `count` tensors join to. A part that adds nothing along the axis may have any
// other sizes, as when a loop made no trip.
Shape joined_shape(size_t count, FunctionRef<Shape(size_t)> shape_of, size_t axis) {
  // How sure it is that a part has a say in the other sizes.
  const auto say = [axis](const Shape& part) {
    return part[axis] > 0 ? 2 : part[axis] < 0 ? 1 : 0;
  };
  Shape whole = shape_of(0);
  int surest = say(whole);
  int64_t total = whole[axis];
  for (size_t index = 1; index < count; ++index) {
    const Shape part = shape_of(index);
    if (part.size() == whole.size()) whole[axis] = part[axis];
    require(part.size() == whole.size() && (say(part) + surest < 4 || may_equal(part, whole)),
            "cannot join shapes {} and {} along axis {}", shape_of(0), part, axis);
    if (say(part) == 2 && surest < 2) {
      whole = part;
    } else if (say(part) > 0 && say(part) >= surest) {
      std::ranges::transform(whole, part, whole.begin(), surest == 2 ? fuller : either);
    }
    surest = std::max(surest, say(part));
    total = computed(std::plus(), total, part[axis]);
    require(!is_known(total) || (total >= 0 && total <= -kUnknown), "the joined axis is too long");
  }
  whole[axis] = total;
  return whole;
}

size_t concat_axis(const Infer& op, size_t rank) {
  return resolve_axis(op.attributes().integer_or("axis", 1), rank);
}

void infer_concat(const Infer& op) {
  size_t ranked = 0;
  while (ranked < op.input_count() && !op.has_rank(ranked)) ++ranked;
  if (ranked == op.input_count()) return;
  const size_t rank = op.rank(ranked);
  const auto shape_of = [&](size_t input) {
    return op.has_rank(input) ? op.shape(input) : Shape::filled(rank, kUnknown);
  };
  const Shape shape = joined_shape(op.input_count(), shape_of, concat_axis(op, rank));
  op.output(0, shape);
  const bool is_index = op.dtype(0) == DType::int64 || op.dtype(0) == DType::int32;
  if (!is_index || rank != 1 || !is_known(shape[0]) || shape[0] > kMaxRank) return;
  Shape list;
  for (size_t input = 0; input < op.input_count(); ++input) list.append(op.list(input));
  op.elements(list);
}

AxisRule concat_axes(const Node& node, const Graph& /*graph*/) {
  return {.kind = AxisRule::Kind::axis,
          .all_inputs = true,
          .growth = static_cast<float>(node.inputs.size())};
}

Kernel concat(Prepare& op) {
  const size_t axis = concat_axis(op, op.rank(0));
  const Shape shape = concatenated_shape(op);
  std::vector<int64_t> lengths(op.input_count());
  for (size_t input = 0; input < lengths.size(); ++input) lengths[input] = op.shape(input)[axis];
  if (const auto only = std::ranges::find(lengths, shape[axis]); only != lengths.end()) {
    op.view(0, only - lengths.begin(), shape);
    return {};
  }
  op.output(0, op.dtype(0), shape);
  return [parts = Parts(Direction::join, op.dtype(0), {shape, axis}, lengths)](Run& run) {
    parts.copy(
        run.out(0), [&](size_t input) { return run.in(input); }, run.pool());
  };
}

void concat_from_sequence(Run& run) {
  const std::span<const Value> items = run.value(0).items();
  require(!items.empty(), "the sequence is empty");
  const bool stack = run.attributes().integer("new_axis") != 0;
  const size_t axis =
      resolve_axis(run.attributes().integer("axis"), items[0].shape().size() + (stack ? 1 : 0));
  const DType dtype = items[0].dtype();
  const auto shape_of = [&](size_t index) {
    require(items[index].dtype() == dtype, "the sequence mixes {} and {}", dtype,
            items[index].dtype());
    Shape shape = items[index].shape();
    if (stack) shape.insert(std::min(axis, shape.size()), 1);
    return shape;
  };
  Tensor& whole = run.allocate(0, dtype, joined_shape(items.size(), shape_of, axis));
  if (whole.size() == 0) return;
  std::vector<int64_t> lengths(items.size());
  for (size_t index = 0; index < items.size(); ++index) lengths[index] = shape_of(index)[axis];
  Parts(Direction::join, dtype, {whole.shape(), axis}, lengths)
      .copy(
          whole.bytes(), [&](size_t index) { return items[index].tensor().bytes(); }, run.pool());
}

void check_lengths(std::span<const int64_t> lengths, int64_t total) {
  int64_t left = total;
  for (const int64_t length : lengths) left = length >= 0 && length <= left ? left - length : -1;
  require(left == 0, "parts of lengths {} do not make up an axis of {}", lengths, total);
}

// `count` parts of one length, but for those at the end, which take what is left.
std::vector<int64_t> even_lengths(int64_t total, int64_t length, size_t count) {
  // An empty tensor may have any number of parts.
  require_room_for<Value>(count);
  std::vector<int64_t> lengths(count);
  for (int64_t& each : lengths) total -= each = std::min(length, total);
  return lengths;
}

std::vector<int64_t> given_lengths(const Infer& op, int64_t total) {
  const size_t count = op.output_count();
  const bool counted = op.attributes().has("num_outputs");
  if (op.has_input(1) && op.count(1) > 0) {
    require(!counted, "split and num_outputs must not both be given");
    return to_integers(op.read(1));
  }
  if (const auto given = op.attributes().integers("split"); !given.empty()) {
    return {given.begin(), given.end()};
  }
  if (counted) {
    const int64_t wanted = op.attributes().integer("num_outputs");
    require(wanted == count, "num_outputs is {}, but the node has {} outputs", wanted, count);
  } else {
    require(may_divide(total, count), "an axis of {} does not split into {} equal parts", total,
            count);
  }
  if (!is_known(total)) return std::vector(count, kUnknown);
  return even_lengths(total, ceil_div<uint64_t>(total, count), count);
}

size_t split_axis(const Infer& op) {
  return resolve_axis(op.attributes().integer_or("axis", 0), op.rank(0));
}

std::vector<int64_t> split_lengths(const Infer& op) {
  if (!op.is_known(1)) return std::vector(op.output_count(), kUnknown);
  const int64_t total = op.shape(0)[split_axis(op)];
  std::vector<int64_t> lengths = given_lengths(op, total);
  require(lengths.size() == op.output_count(), "split {} does not fit {} outputs", lengths,
          op.output_count());
  if (is_known(total)) check_lengths(lengths, total);
  return lengths;
}

void infer_split(const Infer& op) {
  Shape shape = op.shape(0);
  const std::vector<int64_t> lengths = split_lengths(op);
  for (size_t output = 0; output < lengths.size(); ++output) {
    shape[split_axis(op)] = lengths[output] >= 0 ? lengths[output] : kUnknown;
    op.output(output, shape);
  }
}

AxisRule split_axes(const Node& node, const Graph& /*graph*/) {
  if (node.version == 1) return {};
  return {.kind = AxisRule::Kind::axis,
          .all_outputs = true,
          .growth = 1 / static_cast<float>(node.outputs.size())};
}

Kernel split(Prepare& op) {
  Shape shape = op.shape(0);
  const size_t axis = split_axis(op);
  const AroundAxis x(shape, axis);
  const std::vector<int64_t> lengths = split_lengths(op);
  int64_t first = 0;
  for (size_t output = 0; output < lengths.size(); ++output) {
    shape[axis] = lengths[output];
    if (x.outer == 1 && op.has_output(output)) {
      op.view(output, 0, shape, first * x.inner);
    } else {
      op.output(output, op.dtype(0), shape);
    }
    first += lengths[output];
  }
  if (x.outer == 1) return {};
  Parts parts(Direction::cut, op.dtype(0), x, lengths);
  for (size_t output = 0; output < lengths.size(); ++output) {
    if (!op.has_output(output)) parts.leave_out(output);
  }
  return [parts = std::move(parts)](Run& run) {
    parts.copy(
        run.in(0), [&](size_t output) { return run.out(output); }, run.pool());
  };
}

void split_to_sequence(Run& run) {
  const Tensor& whole = run.input(0);
  const size_t axis = resolve_axis(run.attributes().integer("axis"), whole.rank());
  const AroundAxis x(whole.shape(), axis);
  std::vector<int64_t> lengths;
  if (run.has_input(1) && run.rank(1) > 0) {
    lengths = to_integers(run.input(1));
    check_lengths(lengths, x.length);
  } else {
    const int64_t length = run.has_input(1) ? to_integer(run.input(1)) : 1;
    require(length > 0, "split must be positive, but is {}", length);
    lengths = even_lengths(x.length, length, ceil_div<uint64_t>(x.length, length));
  }

  const bool drop_axis = !run.has_input(1) && run.attributes().integer("keepdims") == 0;
  std::vector<Value> items;
  items.reserve(lengths.size());
  for (const int64_t length : lengths) {
    Shape shape = whole.shape();
    shape[axis] = length;
    if (drop_axis) shape.erase(axis);
    items.emplace_back(Tensor(whole.dtype(), shape));
  }
  if (whole.size() > 0) {
    Parts(Direction::cut, whole.dtype(), x, lengths)
        .copy(
            whole.bytes(), [&](size_t index) { return items[index].tensor().bytes(); }, run.pool());
  }
  run.set(0, Value::sequence(std::move(items), whole.dtype()));
}

constexpr OpRow kRows[] = {
    {"Concat", {1, 4, 11, 13}, concat, {infer_concat, concat_axes, Role::moves, true}},
    {"ConcatFromSequence", {11}, concat_from_sequence},
    {"Split", {1, 2, 11, 13, 18}, split, {infer_split, split_axes, Role::moves}},
    {"SplitToSequence", {11, 24}, split_to_sequence},
};

}  // namespace

Shape concatenated_shape(const Infer& op) {
  return joined_shape(
      op.input_count(), [&](size_t input) { return op.shape(input); }, concat_axis(op, op.rank(0)));
}

std::span<const OpRow> concat_ops() { return selected<kRows>(); }

}  // namespace onnxrun
