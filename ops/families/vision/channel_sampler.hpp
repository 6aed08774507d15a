#pragma once

#include "ops/kernels/copy/strided_copy.hpp"
#include "ops/kernels/resample.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {

/// Applies tables of taps to every channel of [images, channels, pixels]. With many channels and
/// taps it first moves the channels last, where a tap is a few whole vectors and not a gather.
template <class T>
class ChannelSampler {
 public:
  /// `taps` is roughly how many all the tables have together, and `count` the most results of one.
  ChannelSampler(int64_t images, int64_t channels, int64_t pixels, double taps, int64_t count)
      : channels_(channels), pixels_(pixels) {
    if (channels < 16 || taps < 1.0 * images * pixels) return;
    to_last_ = StridedCopy::transpose(kDTypeOf<T>, {images, channels, pixels}, Shape{0, 2, 1});
    moved_size_ = round_up<size_t>(images * channels * pixels, kAlignment);
    thread_size_ = round_up(checked_product(count, channels), kAlignment);
  }

  size_t scratch_size(size_t threads) const { return moved_size_ + threads * thread_size_; }

  /// Comes before sample(), with the same `x` and `scratch`.
  void start(const T* x, T* scratch, ThreadPool& pool) const { to_last_(x, scratch, pool); }

  /// Channel c's results go to y + c * y_stride.
  void sample(const T* x, size_t image, const Taps<T>& taps, T* y, int64_t y_stride, T* scratch,
              size_t thread) const {
    const size_t first = image * channels_ * pixels_;
    if (moved_size_ == 0) {
      for (int64_t c = 0; c < channels_; ++c) {
        gather_taps(x + first + c * pixels_, taps, y + c * y_stride);
      }
      return;
    }
    T* results = scratch + moved_size_ + thread * thread_size_;
    blend_rows(scratch + first,
               {taps.taps, taps.stride, taps.index, taps.weight, size_t(channels_)}, taps.count,
               results);
    const CopyAxis axes[] = {{channels_, 1, y_stride}, {int64_t(taps.count), channels_, 1}};
    StridedCopy(kDTypeOf<T>, axes)(results, y);
  }

 private:
  int64_t channels_;
  int64_t pixels_;
  StridedCopy to_last_;
  size_t moved_size_ = 0;
  size_t thread_size_ = 0;
};

}  // namespace onnxrun
