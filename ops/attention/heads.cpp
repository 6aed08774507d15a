#include "ops/attention/heads.hpp"

#include <cmath>
#include <limits>

namespace onnxrun {

Heads Heads::of(const Shape& shape, int64_t heads_if_packed) {
  if (shape.size() == 4) {
    return {shape[0], shape[1], shape[2], shape[3], head_strides(strides_of(shape))};
  }
  require(shape.size() == 3, "{} must have rank 3 or 4", shape);
  require(heads_if_packed > 0, "an input of rank 3 needs a positive number of heads");
  require(shape[2] % heads_if_packed == 0, "{} does not divide into {} heads", shape,
          heads_if_packed);
  const int64_t depth = shape[2] / heads_if_packed;
  return {shape[0], heads_if_packed, shape[1], depth, {shape[1] * shape[2], depth, shape[2], 1}};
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
  Shape y{plan.batch, plan.heads, plan.queries, plan.value_depth};
  if (rank == 3) y = {plan.batch, plan.queries, Shape{plan.heads, plan.value_depth}.elements()};
  op.output(0, op.dtype(0), y);
  op.count_flops(plan.flops());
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
    convert(given->dtype(), given->bytes(), kDTypeOf<T>, converted, mask_size);
  }
}

template struct AttentionScratch<float>;
template struct AttentionScratch<double>;

RotaryTables::RotaryTables(const Prepare& op, size_t cos_input, int64_t depth, int64_t rotated,
                           bool interleaved)
    : cos_input_(cos_input), rotation_{depth, rotated / 2, interleaved} {
  const Shape& table = op.shape(cos_input);
  require(table.size() >= 2 && table == op.shape(cos_input + 1),
          "the cosines {} and the sines {} must be tables of one shape", table,
          op.shape(cos_input + 1));
  require(rotated >= 0 && rotated % 2 == 0 && rotated <= depth,
          "cannot rotate {} of a head's {} elements in pairs", rotated, depth);
  rows_ = table.elements(0, table.size() - 1);
  row_length_ = table.back();
  require(row_length_ >= rotation_.pairs, "the tables {} are too narrow for {} pairs", table,
          rotation_.pairs);
}

void RotaryTables::apply(Run& run, const Heads& heads, const float* x, const HeadStrides& y_strides,
                         float* y, FunctionRef<int64_t(int64_t, int64_t)> position) const {
  const float* cos = run.in<float>(cos_input_);
  const float* sin = run.in<float>(cos_input_ + 1);
  if (heads.heads == 0 || heads.depth == 0) return;
  const auto rotate_tokens = [&](size_t first, size_t last, size_t) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t b = i / heads.positions;
      const int64_t token = i % heads.positions;
      const int64_t row = position(b, token);
      require(row >= 0 && row < rows_, "position {} is outside the {} rows of the rotary tables",
              row, rows_);
      for (int64_t head = 0; head < heads.heads; ++head) {
        rotation_(x + heads.strides.at(b, head, token), cos + row * row_length_,
                  sin + row * row_length_, y + y_strides.at(b, head, token));
      }
    }
  };
  run.pool().for_ranges(heads.batch * heads.positions, heads.heads * (4 + 0.1 * heads.depth),
                        rotate_tokens);
}

}  // namespace onnxrun
