#include "ops/kernels/copy/strided_copy.hpp"

#include <algorithm>

#include "ops/kernels/copy/runs.hpp"
#include "runtime/values/strides.hpp"

namespace onnxrun {
namespace {

constexpr CopyAxis kOnce = {1, 0, 0};

// Joins neighbours that walk on as one axis would, and returns how many are left.
size_t merge(std::span<CopyAxis> axes) {
  size_t kept = 0;
  for (const CopyAxis axis : axes) {
    if (kept > 0 && axes[kept - 1].source == axis.source * axis.count &&
        axes[kept - 1].target == axis.target * axis.count) {
      axes[kept - 1] = {axes[kept - 1].count * axis.count, axis.source, axis.target};
    } else {
      axes[kept++] = axis;
    }
  }
  return kept;
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, std::span<const CopyAxis> axes, int64_t source_offset,
                         int64_t target_offset)
    : dtype_(dtype) {
  if (std::ranges::any_of(axes, [](const CopyAxis& axis) { return axis.count <= 0; })) return;
  const auto width = static_cast<int64_t>(size_of(dtype));
  source_offset_ = source_offset * width;
  target_offset_ = target_offset * width;

  // Loops run in the target's order, so that writes are sequential.
  size_t count = 0;
  for (const CopyAxis& axis : axes) {
    if (axis.count == 1) continue;
    size_t at = count++;
    for (; at > 0 && outer_[at - 1].target < axis.target * width; --at) outer_[at] = outer_[at - 1];
    outer_[at] = {axis.count, axis.source * width, axis.target * width};
  }
  count = merge(std::span(outer_).first(count));

  plane_.bytes = width;
  if (count > 0 && outer_[count - 1].source == width && outer_[count - 1].target == width) {
    plane_.bytes *= outer_[--count].count;
  }
  cost_ = run_cost(plane_.bytes);
  for (size_t axis = 0; axis < count; ++axis) cost_ *= static_cast<double>(outer_[axis].count);

  plane_.columns = count > 0 ? outer_[--count] : kOnce;
  if (plane_.bytes < kAlignment && plane_.columns.source != 0) {
    // With the source's dense axis for rows, each cache line is used up on both sides.
    CopyAxis* const end = outer_.data() + count;
    CopyAxis* const dense = std::find_if(
        outer_.data(), end, [&](const CopyAxis& axis) { return axis.source == plane_.bytes; });
    if (dense != end) std::rotate(dense, dense + 1, end);
  }
  plane_.rows = count > 0 ? outer_[--count] : kOnce;
  outer_count_ = count;
  copy_plane_ = choose_plane_copy(dtype, plane_);
}

StridedCopy::StridedCopy(DType dtype, const Shape& shape, const Shape& source_strides,
                         const Shape& target_strides, int64_t source_offset,
                         int64_t target_offset) {
  std::array<CopyAxis, kMaxRank> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    axes[axis] = {shape[axis], source_strides[axis], target_strides[axis]};
  }
  *this = StridedCopy(dtype, std::span(axes).first(shape.size()), source_offset, target_offset);
}

StridedCopy StridedCopy::to_dense(DType dtype, const Shape& shape, const Shape& source_strides,
                                  int64_t source_offset) {
  return {dtype, shape, source_strides, strides_of(shape), source_offset};
}

StridedCopy StridedCopy::transpose(DType dtype, const Shape& shape,
                                   std::span<const int64_t> order) {
  const Shape strides = strides_of(shape);
  Shape counts = shape;
  Shape steps = shape;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    counts[axis] = shape[order[axis]];
    steps[axis] = strides[order[axis]];
  }
  return to_dense(dtype, counts, steps);
}

StridedCopy StridedCopy::fill(DType dtype, int64_t count) { return to_dense(dtype, {count}, {0}); }

void StridedCopy::walk(size_t axis, const std::byte* source, std::byte* target) const {
  const CopyAxis step = outer_[axis];
  for (int64_t i = 0; i < step.count; ++i) {
    if (axis + 1 == outer_count_) {
      copy_plane_(plane_, source + i * step.source, target + i * step.target);
    } else {
      walk(axis + 1, source + i * step.source, target + i * step.target);
    }
  }
}

CopyAxis& StridedCopy::loop(size_t index) {
  if (index < outer_count_) return outer_[index];
  return index == outer_count_ ? plane_.rows : plane_.columns;
}

void StridedCopy::share(const void* source, void* target, ThreadPool& pool) const {
  // Threads divide the outermost loop that is long enough, or else the longest. The plane's loops
  // go in steps that keep its tiles whole.
  StridedCopy whole = *this;
  const auto grain = [&](size_t index) -> int64_t {
    return index >= outer_count_ && plane_.bytes < kAlignment ? 32 : 1;
  };
  const auto pieces = [&](size_t index) { return ceil_div(whole.loop(index).count, grain(index)); };
  size_t chosen = 0;
  for (size_t index = 1; index < outer_count_ + 2 && pieces(chosen) < 4 * pool.threads(); ++index) {
    if (pieces(index) > pieces(chosen)) chosen = index;
  }

  // A few long runs are cut into pages instead.
  constexpr int64_t kPage = 4096;
  const bool cut_runs = pieces(chosen) < 4 * pool.threads() && plane_.bytes >= 8 * kPage;
  const CopyAxis axis = cut_runs ? CopyAxis{plane_.bytes, 1, 1} : whole.loop(chosen);
  const int64_t step = cut_runs ? round_up(kPage, size_of(dtype_)) : grain(chosen);
  const int64_t count = ceil_div(axis.count, step);
  pool.for_ranges(count, cost_ / count, [&](int64_t first, int64_t last, size_t) {
    StridedCopy part = *this;
    (cut_runs ? part.plane_.bytes : part.loop(chosen).count) =
        std::min(last * step, axis.count) - first * step;
    part.source_offset_ += first * step * axis.source;
    part.target_offset_ += first * step * axis.target;
    part(source, target);
  });
}

}  // namespace onnxrun
