#include "ops/families/attention/heads.hpp"
#include "ops/kernels/program/conversion.hpp"
#include "runtime/graph/sizes.hpp"

#include <cmath>
#include <limits>

namespace onnxrun {

Shape heads_shape(const Shape& shape, int64_t heads_if_packed) {
  if (shape.size() == 4) return shape;
  require(shape.size() == 3, "{} must have rank 3 or 4", shape);
  require(heads_if_packed > 0, "an input of rank 3 needs a positive number of heads");
  require(may_divide(shape[2], heads_if_packed), "{} does not divide into {} heads", shape,
          heads_if_packed);
  return {shape[0], heads_if_packed, shape[1], computed(std::divides(), shape[2], heads_if_packed)};
}

Shape attended_shape(const Shape& queries, int64_t value_depth, size_t rank) {
  if (rank == 3) return {queries[0], queries[2], count_of({queries[1], value_depth})};
  return {queries[0], queries[1], queries[2], value_depth};
}

Heads Heads::of(const Shape& shape, int64_t heads_if_packed) {
  const Shape split = heads_shape(shape, heads_if_packed);
  const HeadStrides strides = shape.size() == 4
                                  ? head_strides(strides_of(shape))
                                  : HeadStrides{shape[1] * shape[2], split[3], shape[2], 1};
  return {split[0], split[1], split[2], split[3], strides};
}

HeadStrides head_strides(const Shape& strides) {
  return {strides[0], strides[1], strides[2], strides[3]};
}

AttentionPlan plan_attention(const Heads& q, const Heads& k, const Heads& v) {
  require(k.batch == q.batch && k.depth == q.depth && k.heads > 0 && q.heads % k.heads == 0,
          "keys {} do not fit queries {}, as [batch,heads,positions,depth]", k.shape(), q.shape());
  require(v.batch == k.batch && v.heads == k.heads && v.positions == k.positions,
          "values {} do not fit keys {}, as [batch,heads,positions,depth]", v.shape(), k.shape());
  return {.batch = q.batch,
          .heads = q.heads,
          .key_heads = k.heads,
          .queries = q.positions,
          .keys = k.positions,
          .depth = q.depth,
          .value_depth = v.depth,
          .q = q.strides,
          .k = k.strides,
          .v = v.strides,
          .scale = 1 / std::sqrt(std::max<double>(q.depth, 1))};
}

void declare_result(Prepare& op, AttentionPlan& plan, size_t rank) {
  const Shape y = attended_shape({plan.batch, plan.heads, plan.queries}, plan.value_depth, rank);
  op.output(0, op.dtype(0), y);
  op.count_flops(plan.flops());
  plan.may_round = op.attributes().has("may_round");
  plan.y = Heads::of(y, plan.heads).strides;
}

int64_t plan_mask(AttentionPlan& plan, const Shape& mask) {
  const int64_t covered = mask.empty() ? 1 : mask.back();
  const Shape scores{plan.batch, plan.heads, plan.queries, covered};
  require(broadcasts_to(mask, scores), "the mask {} does not broadcast to the scores {}", mask,
          Shape{plan.batch, plan.heads, plan.queries, plan.keys});
  plan.mask = head_strides(broadcast_strides(mask, scores));
  plan.mask.element = covered == 1 ? 0 : 1;
  return covered;
}

template <class T>
AttentionScratch<T>::AttentionScratch(Run& run, const AttentionPlan& plan, const Tensor* given,
                                      size_t extra_size) {
  const size_t kernel_size = plan.scratch_size(run.pool().threads());
  const size_t mask_size = given && given->dtype() != kDTypeOf<T> ? given->size() : 0;
  kernel = run.scratch<T>(kernel_size + extra_size + mask_size);
  extra = kernel + kernel_size;
  if (!given) return;
  T* converted = extra + extra_size;
  mask = mask_size > 0 ? converted : reinterpret_cast<const T*>(given->bytes());
  if (given->dtype() == DType::boolean) {
    const std::array<T, 2> bias{-std::numeric_limits<T>::infinity(), 0};
    std::transform(given->bytes(), given->bytes() + mask_size, converted,
                   [&](std::byte allowed) { return bias[allowed != std::byte{0}]; });
  } else if (mask_size > 0) {
    cast_elements(given->dtype(), given->bytes(), kDTypeOf<T>, converted, mask_size);
  }
}

template struct AttentionScratch<float>;
template struct AttentionScratch<double>;

}  // namespace onnxrun
