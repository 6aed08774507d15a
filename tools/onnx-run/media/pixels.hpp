#pragma once

// How an image stands in a tensor, for inputs and outputs alike.

#include <span>
#include <string>

#include "onnxrun/model.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// Whether the channels are the last of three or more axes, and not the third from the end. Throws
/// if neither the axes nor --layout tell.
bool has_channels_last(std::span<const Dimension> axes, const ImageOptions& options);

/// Where the samples of an image lie in a tensor.
struct PixelOrder {
  int64_t size() const { return height * width * channels; }
  int64_t index(int64_t row, int64_t column, int64_t channel) const {
    const int64_t pixel = row * width + column;
    return channels_last ? pixel * channels + channel : channel * height * width + pixel;
  }
  /// Which of red, green and blue a channel of the tensor holds.
  int64_t colour_of(int64_t channel) const { return is_bgr ? channels - 1 - channel : channel; }
  /// For example "224x224 RGB, NCHW".
  std::string text() const;

  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  bool channels_last = false;
  bool is_bgr = false;
};

/// Between levels from 0 to 255 and a tensor's numbers: (level * scale - mean) / deviation.
class Normalization {
 public:
  Normalization(const ImageOptions& options, DType dtype, int64_t channels);

  double number_of(double level, int64_t channel) const {
    return (level * scale_ - mean_[channel]) / deviation_[channel];
  }
  double level_of(double number, int64_t channel) const {
    return (number * deviation_[channel] + mean_[channel]) / scale_;
  }
  /// The numbers for black and white, such as "[0, 1]".
  std::string range_text() const;

 private:
  double scale_;
  std::vector<double> mean_;
  std::vector<double> deviation_;
};

}  // namespace onnxrun::cli
