// The channel shuffle that follows a grouped convolution, on channels-last images.

#include "ops/common/composite.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "ops/families/pooling/fused.hpp"
#include "ops/kernels/copy/strided_copy.hpp"

namespace onnxrun {
namespace {

// Whether Reshape turns a tensor of shape `from` into `wanted`, which has as many elements.
bool reshapes_to(std::span<const int64_t> target, const Shape& from, const Shape& wanted,
                 bool allows_zero) {
  if (target.size() != wanted.size() || std::ranges::count(target, -1) > 1) return false;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const bool copies = target[axis] == 0 && !allows_zero && axis < from.size();
    if (target[axis] != -1 && (copies ? from[axis] : target[axis]) != wanted[axis]) return false;
  }
  return true;
}

Kernel shuffle(Prepare& op) {
  const Shape& x = op.shape(0);
  const std::span<const int64_t> split = op.read(1).data<int64_t>();
  const int64_t channels = x.back();
  if (op.size(0) == 0 || op.rank(1) != 1 || op.rank(2) != 1 || split.size() < 3)
    return run_unfused(op);
  const int64_t groups = split[1] > 0 ? split[1] : channels / std::max<int64_t>(split[2], 1);
  if (groups == 0 || channels % groups != 0) return run_unfused(op);

  Shape plain = x.slice(0, x.size() - 1);
  Shape grouped = plain;
  plain.insert(1, channels);
  grouped.insert(1, channels / groups);
  Shape swapped = grouped;
  grouped.insert(1, groups);
  swapped.insert(2, groups);
  const bool allows_zero = op.attributes().integer("allowzero") != 0;
  if (!reshapes_to(split, plain, grouped, allows_zero) ||
      !reshapes_to(op.read(2).data<int64_t>(), swapped, plain, allows_zero)) {
    return run_unfused(op);
  }
  op.output(0, op.dtype(0), x);
  const Shape matrices{x.elements(0, x.size() - 1), groups, channels / groups};
  return [copy = StridedCopy::transpose(op.dtype(0), matrices, Shape{0, 2, 1})](Run& run) {
    copy(run.in(0), run.out(0), run.pool());
  };
}

constexpr OpRow kRows[] = {{kFusedShuffle, {1}, shuffle}};

}  // namespace

std::span<const OpRow> shuffle_ops() { return selected<kRows>(); }

}  // namespace onnxrun
