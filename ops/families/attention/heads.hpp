#pragma once

// What the attention operators share: the geometry of heads, and masks.

#include "ops/common/operator.hpp"
#include "ops/kernels/attention/attention.hpp"

namespace onnxrun {

/// A tensor seen as [batch, heads, positions, depth].
struct Heads {
  /// A dense tensor of that very shape, or of [batch, positions, heads * depth].
  static Heads of(const Shape& shape, int64_t heads_if_packed = 0);
  /// The heads [first, first + count); they begin at first * strides.head.
  Heads some(int64_t count) const { return {batch, count, positions, depth, strides}; }
  Shape shape() const { return {batch, heads, positions, depth}; }

  int64_t batch;
  int64_t heads;
  int64_t positions;
  int64_t depth;
  HeadStrides strides;
};

/// The shape of Heads::of, for sizes that may be unknown.
Shape heads_shape(const Shape& shape, int64_t heads_if_packed);
/// What attention gives for queries of this heads_shape(), in rank 3 or 4.
Shape attended_shape(const Shape& queries, int64_t value_depth, size_t rank);

HeadStrides head_strides(const Shape& strides);

/// Checks that the three fit together. The scale is 1 / sqrt(depth).
AttentionPlan plan_attention(const Heads& q, const Heads& k, const Heads& v);

/// Declares output 0, of rank 3 or 4 as for Heads::of, and has the plan write to it.
void declare_result(Prepare& op, AttentionPlan& plan, size_t rank);

/// Has the plan read a dense mask, whose last axis may be of any length, and returns how many keys
/// it covers. The other axes broadcast.
int64_t plan_mask(AttentionPlan& plan, const Shape& mask);

/// Memory for one run of the attention kernel, with the mask in the form that it adds to scores.
template <class T>
struct AttentionScratch {
  /// `mask` is null or of any type. `extra` elements are for the caller.
  AttentionScratch(Run& run, const AttentionPlan& plan, const Tensor* mask, size_t extra = 0);

  T* kernel;
  const T* mask = nullptr;
  T* extra;
};

}  // namespace onnxrun
