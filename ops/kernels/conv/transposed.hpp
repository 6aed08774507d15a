#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ops/kernels/conv/convolution.hpp"

namespace onnxrun {

/// A ConvTranspose with strides, as a convolution that gives several sets of output channels for a
/// pixel, and a step that spreads them over the result. The sets of a group are adjacent.
///
/// - By phases, there is a set for each position within the strides, and they are interleaved.
/// - By col2im, the convolution is 1 x 1, there is a set for each tap, and they are summed.
class StridedConvTranspose {
 public:
  /// `window` slides over the result, and `computed` is that of the convolution.
  StridedConvTranspose(const Filters& filters, size_t batch, const Window& window,
                       const Window& computed, bool by_col2im);

  /// The convolution is to be planned for one band: this many images, under this window.
  size_t band_images() const { return band_images_; }
  const Window& band() const { return band_; }

  size_t scratch_bytes(const Convolution& convolution) const;
  /// Takes no addend.
  void run(const Convolution& convolution, const ConvOperands& operands, std::byte* scratch,
           ThreadPool& pool) const;

 private:
  size_t bias_floats() const;
  size_t sets_floats() const;
  std::optional<int64_t> source_line(int64_t line, int64_t tap) const;
  // These fill pixels [x.first, x.last) of a line of the result, which starts at `y`.
  void interleave(const float* sets, size_t line, Interval x, float* y, size_t y_stride) const;
  void col2im(const float* sets, size_t line, Interval x, float* y,
              const ConvOperands& operands) const;

  Filters filters_;
  Window window_;
  Window band_;
  bool by_col2im_;
  // The output channels of one set of one group.
  size_t channels_;
  size_t band_images_;
  size_t bands_ = 1;
  // The pixels of the result that a band gives.
  size_t band_pixels_;
};

/// A step of col2im: target = clamp(start + some taps' sets), for evenly spaced pixels.
struct TapSum {
  struct Tap {
    /// From a pixel's place in `source` to the set that the tap adds to it.
    int64_t offset;
    /// Those that it reaches.
    Interval pixels;
  };

  const float* source;
  size_t groups;
  size_t group_size;
  size_t channels;
  int64_t pixels;
  std::span<const Tap> taps = {};
  /// Null for zeros.
  const float* start;
  size_t start_step = 0;
  float* target;
  size_t target_step;
  Clamp clamp = {};
};

/// a / b rounded down, for a positive b.
inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace onnxrun
