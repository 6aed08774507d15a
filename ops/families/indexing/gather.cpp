// Reading at given indices.

#include "ops/common/arguments.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/indexing/locator.hpp"
#include "ops/families/indexing/take.hpp"
#include "ops/families/movement/move.hpp"
#include "ops/kernels/copy/indexed_copy.hpp"
#include "ops/kernels/copy/runs.hpp"

namespace onnxrun {

// The extra nanoseconds for a run whose address the processor cannot foresee.
constexpr double kJumpCost = 1;

void take(Run& run, const AroundAxis& x, std::span<const int64_t> positions, Tensor& y) {
  if (y.size() == 0) return;
  const size_t bytes = x.inner * size_of(run.dtype(0));
  const IndexedCopy copy = choose_gather(run.dtype(0), bytes);
  const std::byte* data = run.in(0);
  const size_t count = positions.size();
  const auto take_range = [&](size_t first, size_t last, size_t) {
    size_t outer = first / count;
    for (size_t at = first % count; first < last; ++outer, at = 0) {
      const auto some = positions.subspan(at, std::min(count - at, last - first));
      copy(data + outer * x.length * bytes, y.bytes() + first * bytes, some, bytes);
      first += some.size();
    }
  };
  run.pool().for_ranges(x.outer * count, run_cost(bytes) + kJumpCost / 4, take_range);
}

Shape taken_shape(const Infer& op) {
  Shape shape = op.attributes().has("axis") ? op.shape(0) : Shape{kUnknown};
  shape[resolve_axis(op.attributes().integer_or("axis", 0), shape.size())] = kUnknown;
  return shape;
}

static size_t gather_axis(const Infer& op) {
  return resolve_axis(op.attributes().integer("axis"), op.rank(0));
}

static Shape gathered_shape(const Infer& op) {
  const size_t axis = gather_axis(op);
  Shape shape = op.shape(0).slice(0, axis);
  shape.append(op.shape(1));
  shape.append(op.shape(0).slice(axis + 1));
  return shape;
}

std::optional<Move> gather_move(const Infer& op) {
  const AroundAxis x(op.shape(0), gather_axis(op));
  const Tensor& indices = op.read(1);
  std::vector<int64_t> positions(indices.size());
  resolve_indices(indices, x.length, positions.data());
  std::optional<Move> move = Move::through(positions, x.inner);
  if (move) {
    move->shape = gathered_shape(op);
    move->counts.insert(0, x.outer);
    move->strides.insert(0, x.length * x.inner);
  }
  return move;
}

namespace {

void infer_gather(const Infer& op) {
  op.output(0, gathered_shape(op));
  if (!op.has_elements(0) || !op.has_elements(1) || !op.is_known(1)) return;
  Shape positions = Shape::filled(op.count(1), 0);
  resolve_indices(op.read(1), op.count(0), positions.begin());
  op.elements(permuted(op.list(0), positions));
}

// Indices of a higher rank would add axes.
AxisRule gather_axes(const Node& node, const Graph& graph) {
  const Tensor* indices = graph.peek(node.inputs[1]);
  if (indices == nullptr || indices->rank() > 1) return {};
  return {.kind = AxisRule::Kind::axis, .drops_axes = indices->rank() == 0, .growth = 0.5};
}

Kernel gather(Prepare& op) {
  if (const auto move = op.constant(1) ? gather_move(op) : std::nullopt) {
    return move_output(op, *move);
  }
  op.output(0, op.dtype(0), gathered_shape(op));
  return [x = AroundAxis(op.shape(0), gather_axis(op))](Run& run) {
    const std::span positions(run.scratch<int64_t>(run.size(1)), run.size(1));
    resolve_indices(run.input(1), x.length, positions.data());
    take(run, x, positions, run.output(0));
  };
}

Kernel gather_located(Prepare& op, const Locator& locator) {
  const DType dtype = op.dtype(0);
  if (const std::optional<Move> move = locator.as_move(op)) return move_output(op, *move);
  op.output(0, dtype, locator.shape());
  if (locator.run() == 1 && size_of(dtype) <= sizeof(uint64_t)) {
    return [locator, width = size_of(dtype)](Run& run) {
      run.pool().for_ranges(locator.count(), kJumpCost, [&](int64_t first, int64_t last, size_t) {
        locator.gather_numbers(run.in(1), first, last, width, run.in(0), run.out(0));
      });
    };
  }
  const size_t bytes = locator.run() * size_of(dtype);
  return [locator, bytes, copy = choose_gather(dtype, bytes)](Run& run) {
    const auto gather_batch = [&](int64_t first, std::span<const int64_t> offsets) {
      copy(run.in(0), run.out(0) + first * bytes, offsets, bytes);
    };
    run.pool().for_ranges(locator.count(), run_cost(bytes) + kJumpCost,
                          [&](int64_t first, int64_t last, size_t) {
                            locator.for_batches(run.in(1), first, last, gather_batch);
                          });
  };
}

Kernel gather_elements(Prepare& op) {
  const size_t axis = resolve_axis(op.attributes().integer("axis"), op.rank(0));
  return gather_located(op, Locator::for_elements(op, axis));
}

Kernel gather_nd(Prepare& op) {
  const uint64_t batch_axes = op.attributes().integer_or("batch_dims", 0);
  return gather_located(op, Locator::for_tuples(op, batch_axes));
}

void infer_gather_elements(const Infer& op) {
  if (op.has_rank(1)) op.output(0, op.shape(1));
}

void infer_gather_nd(const Infer& op) {
  if (op.rank(1) > 0 && !is_known(op.shape(1).back())) return;
  op.output(0, picked_shape(op, op.attributes().integer_or("batch_dims", 0)));
}

constexpr OpRow kRows[] = {
    {"Gather", {1, 11, 13}, gather, {infer_gather, gather_axes, Role::moves}},
    {"GatherElements",
     {11, 13},
     gather_elements,
     {.shape = infer_gather_elements, .role = Role::moves, .any_rank = true}},
    {"GatherND", {11, 12, 13, 29}, gather_nd, {.shape = infer_gather_nd, .role = Role::moves}},
};

}  // namespace

std::span<const OpRow> gather_ops() { return selected<kRows>(); }

}  // namespace onnxrun
