#include "media/pixels.hpp"

#include <algorithm>
#include <cmath>

#include "text.hpp"

namespace onnxrun::cli {
namespace {

// 2 if an axis looks like an image's channels, 1 if it could be them, and 0 if it cannot.
int likeness_to_channels(const Dimension& axis) {
  if (axis.size >= 0) return axis.size == 1 || axis.size == 3 ? 2 : 0;
  const std::string name = lower_case(axis.name);
  return name == "c" || name.find("channel") != name.npos ? 2 : 1;
}

std::vector<double> for_each_channel(const std::vector<double>& given, double otherwise,
                                     int64_t channels, std::string_view option) {
  if (given.size() <= 1) return std::vector(channels, given.empty() ? otherwise : given[0]);
  if (std::ssize(given) != channels) {
    refuse("{} has {} numbers, but the image has {}", option, given.size(),
           counted(channels, "channel"));
  }
  return given;
}

}  // namespace

bool has_channels_last(std::span<const Dimension> axes, const ImageOptions& options) {
  if (!options.layout.empty()) return options.layout == "nhwc";
  const int first = likeness_to_channels(axes[axes.size() - 3]);
  const int last = likeness_to_channels(axes.back());
  // No image is two or four pixels wide: those are channels, with alpha say.
  if (first < 2 && (axes.back().size == 2 || axes.back().size == 4)) return true;
  if (first == last && first > 0) {
    refuse("its channels could come first or last; give --layout nchw or --layout nhwc");
  }
  return last > first;
}

std::string PixelOrder::text() const {
  if (channels == 1) return fmt::format("{}x{} grey", width, height);
  return fmt::format("{}x{} {}, {}", width, height, is_bgr ? "BGR" : "RGB",
                     channels_last ? "NHWC" : "NCHW");
}

Normalization::Normalization(const ImageOptions& options, DType dtype, int64_t channels)
    : scale_(options.scale.value_or(is_integer(dtype) ? 1 : 1.0 / 255)),
      mean_(for_each_channel(options.mean, 0, channels, "--mean")),
      deviation_(for_each_channel(options.deviation, 1, channels, "--std")) {}

std::string Normalization::range_text() const {
  double black = INFINITY;
  double white = -INFINITY;
  for (int64_t channel = 0; channel < std::ssize(mean_); ++channel) {
    black = std::min(black, number_of(0, channel));
    white = std::max(white, number_of(255, channel));
  }
  return fmt::format("[{:.3g}, {:.3g}]", black, white);
}

}  // namespace onnxrun::cli
