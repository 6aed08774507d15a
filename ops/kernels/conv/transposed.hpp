#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/kernels/conv/convolution.hpp"

namespace onnxrun {

/// How the pixels of a ConvTranspose with strides are spread over its result.
enum class Spreading : uint8_t {
  /// A convolution gives a set of channels for each position within the strides, and these are
  /// interleaved. Every such phase must have as many taps as the others, all adjacent.
  phases,
  /// A 1 x 1 convolution gives a set of channels for each tap, and these are summed.
  col2im,
  /// For one filter to a channel: col2im that multiplies as it sums, and so needs no convolution.
  depthwise,
};

/// A ConvTranspose with strides. The sets of a group are adjacent output channels of `filters`.
class StridedConvTranspose {
 public:
  /// `window` slides over the result, and `computed` is that of the convolution.
  StridedConvTranspose(const Filters& filters, size_t batch, const Window& window,
                       const Window& computed, Spreading spreading);

  /// The convolution is to be planned for one band: this many images, under this window.
  size_t band_images() const { return band_images_; }
  const Window& band() const { return band_; }

  size_t scratch_bytes(const Convolution& convolution) const;
  /// Takes no addend.
  void run(const Convolution& convolution, const ConvOperands& operands, std::byte* scratch,
           ThreadPool& pool) const;

 private:
  /// A part of the result that is spread from one run of the convolution.
  struct Band {
    /// In pixels of the whole input.
    size_t first_input;
    /// As if the band were the whole operator.
    Window window;
  };

  Band band_at(size_t index) const;
  size_t bias_floats() const;
  size_t sets_floats() const;
  std::optional<int64_t> source_line(const Window& window, int64_t line, int64_t tap) const;
  // These fill pixels [x.first, x.last) of a line of a band's result, which starts at `y`.
  void interleave(const Window& window, const float* sets, size_t line, Interval x, float* y,
                  size_t y_stride) const;
  void col2im(const Window& window, const float* sets, size_t line, Interval x, float* y,
              const ConvOperands& operands) const;

  Filters filters_;
  Window window_;
  Window band_;
  Spreading spreading_;
  // The output channels of one set of one group.
  size_t channels_;
  size_t batch_;
  size_t band_images_;
  // The length of a band's result on the first axis.
  int64_t band_height_;
};

/// A step of col2im: target = clamp(start + some taps' sets), for evenly spaced pixels.
struct TapSum {
  struct Tap {
    /// From a pixel's place in `source` to the set that the tap adds to it.
    int64_t offset;
    /// Those that it reaches.
    Interval pixels;
    int64_t index;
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
  /// If set, the sets are multiplied by this packed [filter_taps, channels] matrix.
  const float* filters = nullptr;
  size_t filter_taps = 0;
};

/// a / b rounded down, for a positive b.
inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace onnxrun
