// The nodes that ops/fusions/transformer/attention.cpp makes of attention that a model spells out.

#include <optional>

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/attention/cache.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/move.hpp"
#include "runtime/graph/registry.hpp"

namespace onnxrun {
namespace {

enum Input : size_t { kQ, kK, kV, kMask };

/// An operand as a view of one of the node's inputs.
struct View {
  Heads heads;
  int64_t offset;
};

/// A stride for each axis of the move's result, if it has them. Heads that are repeated, as for
/// grouped queries, count once where `may_repeat`.
std::optional<View> view_of(const Move& given, bool may_repeat) {
  const std::optional<Move> move = given.then(Move::reshaping(given.shape));
  if (!move || move->shape.size() < 2 || move->shape.size() > 4) return std::nullopt;
  Shape shape = Shape::filled(4 - move->shape.size(), 1);
  shape.append(move->shape);
  Shape strides = Shape::filled(4, 0);
  Shape counts = move->counts;
  Shape steps = move->strides;
  for (size_t axis = 4, loop = counts.size(); axis-- > 0;) {
    if (axis == 1 && may_repeat && loop > 0 && steps[loop - 1] == 0 &&
        shape[axis] % counts[loop - 1] == 0) {
      shape[axis] /= counts[--loop];
    }
    if (shape[axis] == 1) continue;
    if (loop == 0 || counts[loop - 1] % shape[axis] != 0) return std::nullopt;
    strides[axis] = steps[loop - 1];
    steps[loop - 1] *= shape[axis];
    if ((counts[loop - 1] /= shape[axis]) == 1) --loop;
  }
  return View{{shape[0], shape[1], shape[2], shape[3], head_strides(strides)}, move->offset};
}

/// The shape of a move's first input, and the elements of the others.
struct Arguments final : Infer::Source {
  Arguments(const Node& node, const Shape& first, std::function<const Tensor&(size_t)> read)
      : node(node), first(first), read(std::move(read)) {}
  DType dtype(ValueId /*value*/) override { return DType::undefined; }
  const Shape* shape(ValueId /*value*/) override { return &first; }
  const Tensor* elements(ValueId value) override {
    return &read(std::find(node.inputs.begin() + 1, node.inputs.end(), value) -
                 node.inputs.begin());
  }
  const Node& node;
  const Shape& first;
  std::function<const Tensor&(size_t)> read;
};

/// Reads the node's body: two MatMuls, whose operands come through moves and scalar factors.
class SpelledAttention {
 public:
  explicit SpelledAttention(Prepare& op) : op_(op), body_(op.attributes().graph("body")) {}

  /// Empty if the kernel cannot do what the body does.
  Kernel prepare() {
    const Node* last = producer(body_.outputs[0]);
    const Node& weigh = last->op == "MatMul" ? *last : *producer(last->inputs[0]);
    const Node& score = *std::ranges::find(body_.nodes, "MatMul", &Node::op);
    const auto q = follow(score.inputs[0], kQ);
    const auto k = follow(score.inputs[1], kK);
    const auto v = follow(weigh.inputs[1], kV);
    if (!q || !k || !v || !plan_operands(*q, *k, *v)) return {};

    const Shape scores =
        Shape{plan_.batch, plan_.heads, plan_.queries, plan_.keys}.slice(4 - rank_);
    const int64_t axis = op_.attributes().integer("axis");
    if ((axis != -1 && axis != rank_ - 1) || !plan_scale()) return {};
    if (op_.has_input(kMask)) {
      if (!broadcasts_to(op_.shape(kMask), scores)) return {};
      plan_mask(plan_, op_.shape(kMask));
    }
    plan_.unattended = op_.attributes().integer("hide_nan") != 0
                           ? AttentionPlan::Unattended::zero_even_for_nan
                           : AttentionPlan::Unattended::nan;
    if (op_.dtype(kQ) != DType::float32) return run_converted(op_, DType::float32, {op_.dtype(kQ)});

    plan_result(scores, last == &weigh ? nullptr : last);
    return [plan = plan_, offsets = offsets_](Run& run) {
      const AttentionScratch<float> scratch(run, plan, nullptr);
      attend(plan,
             AttentionData<float>{run.in<float>(kQ) + offsets[kQ], run.in<float>(kK) + offsets[kK],
                                  run.in<float>(kV) + offsets[kV], run.out<float>(0),
                                  scratch.kernel, run.in<float>(kMask)},
             run.pool());
    };
  }

 private:
  const Node* producer(ValueId value) const {
    const auto found =
        std::ranges::find(body_.nodes, value, [](const Node& node) { return node.outputs[0]; });
    return found == body_.nodes.end() ? nullptr : &*found;
  }

  /// The node's input that a value of the body stands for. The body has none for an absent mask.
  size_t input_for(ValueId value) const {
    const size_t position = std::ranges::find(body_.inputs, value) - body_.inputs.begin();
    return position + (position >= kMask && !op_.has_input(kMask) ? 1 : 0);
  }
  const Shape& shape_of(ValueId value) const {
    const Tensor* constant = body_.peek(value);
    return constant ? constant->shape() : op_.shape(input_for(value));
  }
  const Tensor& read(ValueId value) const {
    const Tensor* constant = body_.peek(value);
    return constant ? *constant : op_.read(input_for(value));
  }

  Move move_of(const Node& node, const Shape& shape) const {
    Arguments arguments(node, shape,
                        [&](size_t input) -> const Tensor& { return read(node.inputs[input]); });
    return mover_of(node)({node, arguments});
  }

  std::optional<Move> follow(ValueId value, Input source) const {
    const Node* node = producer(value);
    if (!node)
      return op_.size(source) == 0 ? std::optional<Move>() : Move::reshaping(op_.shape(source));
    const std::optional<Move> move = follow(node->inputs[0], source);
    if (!move) return move;
    if (!mover_of(*node)) {
      return shape_of(node->inputs[1]).size() <= move->shape.size() ? move : std::nullopt;
    }
    const Move next = move_of(*node, move->shape);
    return next.shape.elements() == 0 ? std::nullopt : move->then(next);
  }

  bool plan_operands(const Move& q_move, const Move& k_move, const Move& v_move) {
    const auto q = view_of(q_move, false);
    auto k = view_of(k_move, true);
    auto v = view_of(v_move, true);
    rank_ = std::ssize(q_move.shape);
    if (!q || !k || !v) return false;
    std::swap(k->heads.positions, k->heads.depth);
    std::swap(k->heads.strides.position, k->heads.strides.element);
    for (const Move* move : {&k_move, &v_move}) {
      const Shape leading = move->shape.slice(0, move->shape.size() - 2);
      if (!broadcasts_to(leading, q_move.shape.slice(0, rank_ - 2))) return false;
    }
    k->heads.batch = v->heads.batch = q->heads.batch;
    if (k->heads.heads == 1) k->heads.heads = v->heads.heads;
    if (v->heads.heads == 1) v->heads.heads = k->heads.heads;
    if (k->heads.depth != q->heads.depth || k->heads.heads != v->heads.heads ||
        k->heads.positions != v->heads.positions) {
      return false;
    }
    plan_ = plan_attention(q->heads, k->heads, v->heads);
    offsets_ = {q->offset, k->offset, v->offset};
    return true;
  }

  bool plan_scale() {
    plan_.scale = 1;
    for (const Node& node : body_.nodes) {
      if (node.op != "Mul" && node.op != "Div") continue;
      const Shape& shape = shape_of(node.inputs[1]);
      if (shape.elements() != 1 || std::ssize(shape) > rank_) return false;
      const double factor = to_real(read(node.inputs[1]));
      plan_.scale *= node.op == "Mul" ? factor : 1 / factor;
    }
    return true;
  }

  void plan_result(Shape shape, const Node* transpose) {
    shape.back() = plan_.value_depth;
    Shape strides = strides_of(shape);
    if (transpose) {
      const Shape moved = move_of(*transpose, shape).shape;
      const Shape order = resolve_axes(transpose->attributes.integers("perm"), rank_);
      const Shape dense = strides_of(moved);
      for (int64_t axis = 0; axis < rank_; ++axis) strides[order[axis]] = dense[axis];
      shape = moved;
    }
    while (strides.size() < 4) strides.insert(0, 0);
    plan_.y = head_strides(strides);
    op_.output(0, DType::float32, shape);
    op_.count_flops(plan_.flops());
  }

  Prepare& op_;
  const Graph& body_;
  AttentionPlan plan_;
  int64_t rank_ = 0;
  std::array<int64_t, 3> offsets_{};
};

Kernel fused_attention(Prepare& op) {
  const bool narrow_float = is_float(op.dtype(kQ)) && size_of(op.dtype(kQ)) <= 4;
  const bool one_type = op.dtype(kK) == op.dtype(kQ) && op.dtype(kV) == op.dtype(kQ) &&
                        (!op.has_input(kMask) || op.dtype(kMask) == op.dtype(kQ));
  const Kernel kernel = narrow_float && one_type ? SpelledAttention(op).prepare() : Kernel();
  return kernel ? kernel : run_unfused(op);
}

/// Concat(past, new) as a Cache. Besides the present, it yields the storage and the length of the
/// present within it, for a Slice that attention reads in place.
Kernel append_to_cache(Prepare& op) {
  const size_t axis = resolve_axis(op.attributes().integer("axis"), op.rank(0));
  const int64_t past = op.shape(0)[axis];
  Shape present = op.shape(0);
  if (op.rank(1) == op.rank(0)) present[axis] = op.shape(1)[axis];
  require(present == op.shape(1) && op.dtype(0) == op.dtype(1),
          "cannot join {}{} and {}{} along axis {}", op.dtype(0), op.shape(0), op.dtype(1),
          op.shape(1), axis);
  present[axis] += past;
  const Cache cache(op, 0, 0, present, axis);
  op.output(2, DType::int64, {1});
  // A tensor with an owner is not copied. The present is a graph output, so its memory lasts.
  const auto owner = std::make_shared<bool>();
  return [=](Run& run) {
    Tensor storage = cache.extend(run);
    const Shape strides = strides_of(storage.shape());
    const StridedCopy append(storage.dtype(), run.shape(1), strides_of(run.shape(1)), strides, 0,
                             past * strides[axis]);
    append(run.in(1), storage.bytes(), run.pool());
    run.set(1, Tensor::view(storage.dtype(), storage.shape(), storage.bytes(), owner));
    *run.out<int64_t>(2) = past + run.shape(1)[axis];
  };
}

/// The shape of a move's result, from that of its input.
Kernel shape_after(Prepare& op) {
  Node move{.op = op.attributes().text("operator"),
            .opset = static_cast<int>(op.attributes().integer("opset")),
            .inputs = op.node().inputs,
            .attributes = op.attributes()};
  require(op.registry().resolve(move).empty() && mover_of(move), "{} is no move", move.op);
  const auto read = [&](size_t input) -> const Tensor& { return op.read(input); };
  const Shape from = read_list(op, 0);
  Arguments arguments(move, from, read);
  const Shape shape = mover_of(move)({move, arguments}).shape;
  op.output(0, DType::int64, {std::ssize(shape)});
  return [shape](Run& run) { std::ranges::copy(shape, run.out<int64_t>(0)); };
}

constexpr OpRow kRows[] = {
    {"onnxrun:Attention",
     {1},
     fused_attention,
     Purity::pure,
     "Add Where Shape Slice Gather onnxrun:AppendToCache onnxrun:ShapeAfter"},
    {"onnxrun:AppendToCache", {1}, append_to_cache},
    {"onnxrun:ShapeAfter", {1}, shape_after},
};

}  // namespace

std::span<const OpRow> fused_attention_ops() { return selected<kRows>(); }

}  // namespace onnxrun
