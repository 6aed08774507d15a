#include "ops/fusions/operators/attention.hpp"

#include <cmath>
#include <optional>

#include "ops/common/arguments.hpp"
#include "ops/common/composite.hpp"
#include "ops/common/widened.hpp"
#include "ops/families/attention/cache.hpp"
#include "ops/families/elementwise/cast.hpp"
#include "ops/families/families.hpp"
#include "ops/families/movement/concat.hpp"
#include "ops/fusions/operators/moves.hpp"

namespace onnxrun {
namespace {

using namespace fused_attention;

/// An operand as a view of one of the node's inputs.
struct View {
  Heads heads;
  int64_t offset;
};

/// A stride for each axis of the move's result, if it has them. Heads that are repeated, as for
/// grouped queries, count once where `may_repeat`.
std::optional<View> view_of(const Move& given, bool may_repeat) {
  if (given.shape.elements() == 0) return std::nullopt;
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

/// What Where(IsNaN(weights), 0, weights) changes. A query whose weights are NaN has NaN for all
/// its results; with weights of 0 it has 0, except where one of the values is not finite.
void hide_nan_weights(const AttentionPlan& plan, const float* v, float* y) {
  const int64_t group = plan.heads / plan.key_heads;
  for (int64_t index = 0; index < plan.batch * plan.heads; ++index) {
    const int64_t b = index / plan.heads;
    const int64_t head = index % plan.heads;
    float* const results = y + plan.y.at(b, head, 0);
    const auto is_nan = [&](int64_t query) { return std::isnan(results[query * plan.y.position]); };
    int64_t first = 0;
    while (first < plan.queries && !is_nan(first)) ++first;
    for (int64_t element = 0; first < plan.queries && element < plan.value_depth; ++element) {
      const float* column = v + plan.v.at(b, head / group, 0) + element * plan.v.element;
      int64_t key = 0;
      while (key < plan.keys && std::isfinite(column[key * plan.v.position])) ++key;
      for (int64_t query = first; key == plan.keys && query < plan.queries; ++query) {
        float& result = results[query * plan.y.position + element * plan.y.element];
        if (std::isnan(result)) result = 0;
      }
    }
  }
}

class FusedAttention {
 public:
  explicit FusedAttention(Prepare& op) : op_(op) {}

  /// Empty if the kernel cannot do what the body does.
  Kernel prepare() {
    if (!plan_body()) return {};
    const Shape scores =
        Shape{plan_.batch, plan_.heads, plan_.queries, plan_.keys}.slice(4 - rank_);
    const int64_t axis = op_.attributes().integer("axis");
    if (axis != -1 && axis != rank_ - 1) return {};
    for (const Input mask : {kFirstMask, kMask}) {
      if (!op_.has_input(mask)) continue;
      if (!broadcasts_to(op_.shape(mask), scores)) return {};
      plan_mask(plan_, op_.shape(mask));
      if (mask == kFirstMask) plan_.first_mask = plan_.mask;
    }
    plan_.may_round = op_.attributes().has("may_round");
    plan_.first_mask_selects = op_.attributes().integer("selects") != 0;
    plan_.unattended = AttentionPlan::Unattended::nan;
    if (op_.dtype(kQ) != DType::float32) return run_converted(op_, DType::float32, {op_.dtype(kQ)});

    plan_result(scores);
    return [plan = plan_, offsets = offsets_,
            hides_nan = op_.attributes().integer("hide_nan") != 0](Run& run) {
      const AttentionData<float> data{.q = run.in<float>(kQ) + offsets[kQ],
                                      .k = run.in<float>(kK) + offsets[kK],
                                      .v = run.in<float>(kV) + offsets[kV],
                                      .y = run.out<float>(0),
                                      .scratch = AttentionScratch<float>(run, plan, nullptr).kernel,
                                      .mask = run.in<float>(kMask),
                                      .first_mask = run.in<float>(kFirstMask)};
      attend(plan, data, run.pool());
      if (hides_nan) hide_nan_weights(plan, data.v, data.y);
    };
  }

 private:
  bool plan_body() {
    std::array<Move, 3> operands;
    for (const Input operand : {kQ, kK, kV})
      operands[operand] = Move::reshaping(op_.shape(operand));
    BodyValues values(op_);
    double scale = 1;
    for (const Node& node : op_.attributes().graph("body").nodes) {
      const int64_t part = node.attributes.integer_or("part", -1);
      if (part == kTransposedResult) {
        result_order_ = Shape(node.attributes.integers("perm"));
      } else if (part == kScaledByFirstInput || part == kScaledBySecondInput) {
        const double factor = to_real(*values.elements(node.inputs[part - kScaledByFirstInput]));
        scale *= node.op == "Mul" ? factor : 1 / factor;
      } else if (part >= 0) {
        const std::optional<Move> moved = values.then(operands[part], node);
        if (!moved) return false;
        operands[part] = *moved;
      }
    }
    if (!plan_operands(operands[kQ], operands[kK], operands[kV])) return false;
    plan_.scale = scale;
    return std::isnormal(static_cast<float>(scale)) &&
           (result_order_.empty() || std::ssize(result_order_) == rank_);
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

  void plan_result(Shape shape) {
    shape.back() = plan_.value_depth;
    Shape strides = strides_of(shape);
    if (!result_order_.empty()) {
      shape = permuted(shape, result_order_);
      strides = permuted(strides_of(shape), inverse(result_order_));
    }
    while (strides.size() < 4) strides.insert(0, 0);
    plan_.y = head_strides(strides);
    op_.output(0, DType::float32, shape);
    op_.count_flops(plan_.flops());
  }

  Prepare& op_;
  AttentionPlan plan_;
  int64_t rank_ = 0;
  std::array<int64_t, 3> offsets_{};
  Shape result_order_;
};

Kernel attention(Prepare& op) {
  const Kernel kernel =
      size_of(op.dtype(kQ)) <= sizeof(float) ? FusedAttention(op).prepare() : Kernel();
  return kernel ? kernel : run_unfused(op);
}

Kernel append_to_cache(Prepare& op) {
  require(op.dtype(0) == op.dtype(1), "cannot join {} and {}", op.dtype(0), op.dtype(1));
  const Shape present = concatenated_shape(op);
  const size_t axis = resolve_axis(op.attributes().integer("axis"), op.rank(0));
  const int64_t past = op.shape(0)[axis];
  const DType stored = op.attributes().integer("widens") != 0 ? DType::float32 : op.dtype(0);
  const Cache cache(op, 0, 0, present, axis, stored);
  op.output(2, DType::int64, {1});
  // A tensor with an owner is not copied. The present is a graph output, so its memory lasts.
  const auto owner = std::make_shared<bool>();
  return [=](Run& run) {
    Tensor storage = cache.extend(run);
    const Shape strides = strides_of(storage.shape());
    const StridedCopy append(storage.dtype(), run.shape(1), strides_of(run.shape(1)), strides, 0,
                             past * strides[axis]);
    if (storage.dtype() == run.dtype(1)) {
      append(run.in(1), storage.bytes(), run.pool());
    } else {
      append(cast_tensor(run.input(1), stored).bytes(), storage.bytes(), run.pool());
    }
    if (storage.dtype() == stored) {
      run.set(1, Tensor::view(stored, storage.shape(), storage.bytes(), owner));
    } else {
      cast_elements(storage.dtype(), storage.bytes(), stored,
                    run.allocate(1, stored, storage.shape()).bytes(), storage.size());
    }
    *run.out<int64_t>(2) = past + run.shape(1)[axis];
  };
}

constexpr OpRow kRows[] = {
    {kFusedAttention, {1}, attention, Purity::pure, "Slice Transpose onnxrun:AppendToCache"},
    {kAppendToCache, {1}, append_to_cache},
};

}  // namespace

std::span<const OpRow> fused_attention_ops() { return selected<kRows>(); }

}  // namespace onnxrun
