#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "ops/kernels/conv/filters.hpp"
#include "ops/kernels/conv/lines.hpp"
#include "ops/kernels/conv/operands.hpp"
#include "ops/kernels/conv/plan.hpp"
#include "runtime/base/thread_pool.hpp"

namespace onnxrun {

/// Runs a plan a cache-sized block at a time: stages the padded and transformed input, multiplies,
/// and transforms the products into the output. A block is a run of segments, and a segment is a
/// run of tiles in one band.
class ConvPipeline {
 public:
  ConvPipeline(const ConvPlan& plan, const Window& window, size_t threads);

  size_t scratch_bytes() const {
    return (shared_ ? 1 : threads_) * block_bytes_ + threads_ * thread_bytes_ + zero_bytes_;
  }
  void run(const ConvOperands& operands, std::byte* scratch, ThreadPool& pool) const;

 private:
  struct Segment;
  struct Job;

  void divide_work();
  void lay_out_scratch();
  void run_block(const Job& job, size_t thread, ThreadPool* pool) const;
  Segment segment_at(size_t index) const;
  void stage(const Job& job, size_t index, size_t thread) const;
  size_t list_lines(const Segment& segment, SourceLine* lines) const;
  void stage_lines(const Job& job, const Segment& segment, std::span<const SourceLine> lines,
                   float* target, size_t stride) const;
  void multiply_point(const Job& job, size_t index, size_t thread, ThreadPool* pool) const;
  void multiply_panel(const Job& job, size_t panel, size_t thread) const;
  void emit(const Job& job, size_t index, size_t thread) const;

  ConvPlan plan_;
  Window window_;
  size_t threads_;
  size_t channels_;
  size_t results_;
  std::vector<size_t> pieces_;
  /// Set if the plan transforms the weights in cache.
  std::optional<FilterPoints> filter_points_;

  size_t segment_tiles_ = 0;
  size_t segments_per_band_ = 0;
  size_t blocks_ = 0;
  /// Whether all threads work on one block at a time, rather than each on its own.
  bool shared_ = false;

  // In floats: a segment's staged line, and a block's operands and products for one point.
  size_t line_size_ = 0;
  size_t staged_stride_ = 0;
  size_t product_stride_ = 0;
  // Each thread has a temporary, then peaks or im2col rows for leaking tiles, then a list of lines.
  size_t temporary_size_ = 0;
  size_t spare_size_ = 0;
  size_t offsets_bytes_ = 0;
  size_t block_bytes_ = 0;
  size_t thread_bytes_ = 0;
  size_t zero_bytes_ = 0;
};

}  // namespace onnxrun
