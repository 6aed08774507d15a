#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "onnxrun/dtype.hpp"
#include "onnxrun/shape.hpp"
#include "ops/kernels/copy/plane_copy.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// A planned copy between two strided arrays of any element type. Counts, strides and offsets are
/// in elements. Source strides may be zero or negative. What is read must not be written, and
/// nothing may be written twice. Neither planning nor copying allocates, strings aside.
class StridedCopy {
 public:
  static constexpr size_t kMaxAxes = 2 * kMaxRank;

  /// Copies nothing.
  StridedCopy() = default;
  /// The axes may come in any order.
  StridedCopy(DType dtype, std::span<const CopyAxis> axes, int64_t source_offset = 0,
              int64_t target_offset = 0);
  StridedCopy(DType dtype, const Shape& shape, const Shape& source_strides,
              const Shape& target_strides, int64_t source_offset = 0, int64_t target_offset = 0);

  /// Into a dense target of `shape`.
  static StridedCopy to_dense(DType dtype, const Shape& shape, const Shape& source_strides,
                              int64_t source_offset = 0);
  /// From a dense source of `shape` into a dense target whose axis i is the source's order[i].
  static StridedCopy transpose(DType dtype, const Shape& shape, std::span<const int64_t> order);
  /// From one element into `count` adjacent ones.
  static StridedCopy fill(DType dtype, int64_t count);

  /// Whether it moves one unbroken stretch, so that a view of the source can stand for the target.
  bool is_contiguous() const {
    return outer_count_ == 0 && plane_.rows.count == 1 && plane_.columns.count == 1;
  }
  /// The first element that it reads.
  size_t source_offset() const { return source_offset_ / size_of(dtype_); }
  /// The rough time that it takes, in nanoseconds.
  double cost() const { return cost_; }

  /// Copies on the calling thread.
  void operator()(const void* source, void* target) const {
    const std::byte* from = static_cast<const std::byte*>(source) + source_offset_;
    std::byte* to = static_cast<std::byte*>(target) + target_offset_;
    if (outer_count_ > 0) return walk(0, from, to);
    if (copy_plane_ != nullptr) copy_plane_(plane_, from, to);
  }
  /// Copies on the pool's threads if that pays.
  void operator()(const void* source, void* target, ThreadPool& pool) const {
    if (cost_ < kLeastSharedCost || pool.threads() == 1) return (*this)(source, target);
    share(source, target, pool);
  }

 private:
  static constexpr double kLeastSharedCost = 2000;

  void walk(size_t axis, const std::byte* source, std::byte* target) const;
  void share(const void* source, void* target, ThreadPool& pool) const;
  CopyAxis& loop(size_t index);

  PlaneCopy copy_plane_ = nullptr;
  Plane plane_{};
  double cost_ = 0;
  int64_t source_offset_ = 0;
  int64_t target_offset_ = 0;
  size_t outer_count_ = 0;
  DType dtype_ = DType::undefined;
  std::array<CopyAxis, kMaxAxes> outer_{};
};

}  // namespace onnxrun
