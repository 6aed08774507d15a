#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "onnxrun/shape.hpp"
#include "ops/kernels/reduction/fold.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// A planned fold of a dense array along some of its axes, for the types of choose_fold. Long axes
/// are folded in chunks and then the chunks' results, which keeps sums accurate and lets threads
/// share the work without changing a bit.
class Reduction {
 public:
  /// `axes` has a bit for each axis to fold. The result must not be empty.
  Reduction(DType dtype, Fold fold, const Shape& shape, uint32_t axes);

  /// The memory needed for partial results.
  size_t scratch_bytes() const { return scratch_bytes_; }
  void operator()(const void* source, void* target, std::byte* scratch, ThreadPool& pool) const;

 private:
  // Folds [outer, length, inner] into [outer, chunks, inner].
  struct Stage {
    FoldLoops loops;
    int64_t outer;
    int64_t length;
    int64_t inner;
    int64_t chunk;
    int64_t chunks;
    size_t scratch_offset;
  };

  void add_stages(Fold& fold, int64_t outer, int64_t length, int64_t inner);
  void fold_rows(const Stage& stage, const std::byte* x, std::byte* y, ThreadPool& pool) const;
  void fold_short_rows(const Stage& stage, const std::byte* x, std::byte* y, int64_t count) const;
  void fold_columns(const Stage& stage, const std::byte* x, std::byte* y, ThreadPool& pool) const;

  DType dtype_;
  int64_t width_;
  size_t scratch_bytes_ = 0;
  std::vector<Stage> stages_;
};

}  // namespace onnxrun
