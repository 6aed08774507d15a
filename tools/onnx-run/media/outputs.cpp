#include "media/outputs.hpp"

#include <algorithm>
#include <cmath>

#include "formats/files.hpp"
#include "formats/wav.hpp"
#include "media/pixels.hpp"
#include "onnxrun/image.hpp"
#include "text.hpp"
#include "values/elements.hpp"

namespace onnxrun::cli {
namespace {

std::string label(const NamedValue& output) {
  return fmt::format("output \"{}\" is {}", output.name, describe(output.value));
}

Tensor floats_of(const Value& value) {
  if (!has_real_numbers(value) || value.tensor().size() == 0) refuse("it holds no real numbers");
  return value.tensor().cast(DType::float32);
}

std::string clipped_text(size_t clipped) {
  return clipped == 0 ? ""
                      : fmt::format("; {} outside that range clipped", counted(clipped, "value"));
}

PixelOrder order_of(Shape shape, const ImageOptions& options) {
  while (shape.size() > 3 && shape[0] == 1) shape.erase(0);
  if (shape.size() == 2) return {shape[0], shape[1], 1};
  if (shape.size() != 3) refuse("that is not one image");
  const Dimension axes[] = {{shape[0]}, {shape[1]}, {shape[2]}};
  const bool last = has_channels_last(axes, options);
  const PixelOrder order{shape[last ? 0 : 1], shape[last ? 1 : 2], shape[last ? 2 : 0], last,
                         options.channels == "bgr"};
  if (order.channels != 1 && order.channels != 3) {
    refuse("it has {} channels, and an image 1 or 3", order.channels);
  }
  return order;
}

}  // namespace

void save_png(const std::string& path, const NamedValue& output, const ImageOptions& options,
              int64_t input_channels) {
  const Tensor tensor = concerning(label(output), [&] { return floats_of(output.value); });
  const PixelOrder order =
      concerning(label(output), [&] { return order_of(tensor.shape(), options); });
  const bool is_like_input = input_channels == 0 || input_channels == order.channels;
  const Normalization normalization(is_like_input ? options : ImageOptions(), output.value.dtype(),
                                    order.channels);
  const std::span<const float> numbers = tensor.data<float>();
  Image image{order.height, order.width, order.channels, std::vector<uint8_t>(numbers.size())};
  size_t clipped = 0;
  for (int64_t pixel = 0; pixel < order.height * order.width; ++pixel) {
    for (int64_t channel = 0; channel < order.channels; ++channel) {
      const float number = numbers[order.index(0, pixel, channel)];
      const double level = std::rint(normalization.level_of(number, channel));
      const double kept = level > 0 ? std::min(level, 255.0) : 0;
      clipped += kept != level;
      image.samples[pixel * order.channels + order.colour_of(channel)] = static_cast<uint8_t>(kept);
    }
  }
  write_file(path, {encode_png(image)});
  tell("note", fmt::format("saved \"{}\" in {}: {}, from {}{}", output.name, path, order.text(),
                           normalization.range_text(), clipped_text(clipped)));
}

void save_wav(const std::string& path, const NamedValue& output, int64_t rate, bool is_stacked) {
  const Tensor tensor = concerning(label(output), [&] { return floats_of(output.value); });
  const DType dtype = output.value.dtype();
  Shape frame;
  for (const int64_t size : tensor.shape().slice(is_stacked ? 1 : 0)) {
    if (size != 1) frame.push_back(size);
  }
  const bool is_stereo = frame.size() == 2 && (frame[0] == 2 || frame[1] == 2);
  if ((frame.size() > 1 && !is_stereo) || (!is_float(dtype) && dtype != DType::int16)) {
    refuse("{}: that is not one or two channels of floats or int16", label(output));
  }
  const std::span<const float> numbers = tensor.data<float>();
  const size_t frame_size = frame.elements();
  const bool is_planar = is_stereo && frame[0] == 2;
  std::vector<int16_t> samples(numbers.size());
  size_t clipped = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const size_t within = i % frame_size;
    const size_t source = is_planar ? i - within + within % 2 * frame[1] + within / 2 : i;
    const float number = is_float(dtype) ? numbers[source] : numbers[source] / 32768;
    clipped += !(std::abs(number) <= 1);
    samples[i] = to_16_bits(number);
  }
  const int64_t channels = is_stereo ? 2 : 1;
  write_file(path, {wav_header(samples.size(), channels, rate),
                    chars_of(Tensor::view(samples, {std::ssize(samples)}))});
  const double seconds = static_cast<double>(samples.size()) / static_cast<double>(channels * rate);
  tell("note", fmt::format("saved \"{}\" in {}: {} of {} at {} Hz{}{}", output.name, path,
                           duration_text(seconds), is_stereo ? "stereo" : "mono", rate,
                           is_float(dtype) ? ", from [-1, 1]" : "", clipped_text(clipped)));
}

}  // namespace onnxrun::cli
