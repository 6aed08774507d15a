#include "media/image_input.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/files.hpp"
#include "media/pixels.hpp"
#include "media/resample.hpp"
#include "onnxrun/image.hpp"
#include "text.hpp"
#include "values/declared.hpp"

namespace onnxrun::cli {
namespace {

struct Target {
  Shape shape;
  PixelOrder order;
};

int64_t in_proportion(int64_t size, int64_t resized_other, int64_t other) {
  return std::max<int64_t>(std::llround(1.0 * size * resized_other / other), 1);
}

// The size that --resize gives. torchvision, too, rounds the longer side down.
int64_t with_shorter_side(int64_t size, int64_t shorter_side, const Image& image) {
  return size * shorter_side / std::min(image.height, image.width);
}

// A free height or width follows from the image's own.
void settle_size(PixelOrder& order, const Image& image, const ImageOptions& options) {
  if (order.height < 0 && order.width < 0) {
    const int64_t side = options.resize > 0 ? options.resize : std::min(image.height, image.width);
    order.height = with_shorter_side(image.height, side, image);
    order.width = with_shorter_side(image.width, side, image);
  }
  if (order.height < 0) order.height = in_proportion(image.height, order.width, image.width);
  if (order.width < 0) order.width = in_proportion(image.width, order.height, image.height);
}

Target target_of(const ValueInfo& input, const Image& image, const Options& options) {
  const ImageOptions& wanted = options.inputs.image;
  const std::vector<Dimension> axes =
      requested_axes(input, options.inputs).value_or(std::vector<Dimension>(4));
  const size_t rank = axes.size();
  if (rank < 2 || (rank == 2 && axes[0].size == 1)) refuse("it has no height and width");
  Target target;
  for (const Dimension& axis : axes) target.shape.push_back(axis.size);
  PixelOrder& order = target.order;
  order.channels_last = rank > 2 && has_channels_last(axes, wanted);
  order.is_bgr = wanted.channels == "bgr";

  int64_t* height = &target.shape[rank - (order.channels_last ? 3 : 2)];
  int64_t absent = 1;
  int64_t& channels = rank == 2 ? absent : target.shape[rank - (order.channels_last ? 1 : 3)];
  if (channels < 0) {
    // As in [batch,28,28], the free axis of three is more often a batch of grey images.
    const bool is_batch = rank == 3 && !order.channels_last && wanted.layout.empty() &&
                          axes[0].name.find("batch") != std::string::npos;
    channels = wanted.channels == "grey" || (wanted.channels.empty() && is_batch) ? 1 : 3;
  }
  if (channels != 1 && channels != 3) refuse("it has {} channels, and an image 1 or 3", channels);
  order.channels = channels;
  order.height = height[0];
  order.width = height[1];
  settle_size(order, image, wanted);
  height[0] = order.height;
  height[1] = order.width;
  for (int64_t& size : target.shape) size = size < 0 ? 1 : size;
  if (target.shape.elements() == 0) refuse("it has no room for an image");
  return target;
}

/// One axis of the image, and where its wanted part goes in the target.
struct Placement {
  Stretch stretch;
  int64_t offset;
};

Placement centred(int64_t source, int64_t resized, int64_t target) {
  if (resized < target) return {{source, resized, 0, resized}, (target - resized) / 2};
  // torchvision rounds half a pixel to the even one.
  return {{source, resized, std::llrint(static_cast<double>(resized - target) / 2), target}, 0};
}

std::array<Placement, 2> place(const Image& image, const PixelOrder& order,
                               const ImageOptions& options) {
  int64_t height = order.height;
  int64_t width = order.width;
  const bool is_wider = image.width * height > width * image.height;
  if (options.resize > 0) {
    height = with_shorter_side(image.height, options.resize, image);
    width = with_shorter_side(image.width, options.resize, image);
  } else if (options.fit == "crop") {
    if (is_wider) width = image.width * height / image.height;
    if (!is_wider) height = image.height * width / image.width;
  } else if (options.fit == "letterbox") {
    if (is_wider) height = in_proportion(image.height, width, image.width);
    if (!is_wider) width = in_proportion(image.width, height, image.height);
  }
  return {centred(image.height, height, order.height), centred(image.width, width, order.width)};
}

std::string placement_text(const Placement& rows, const Placement& columns,
                           const PixelOrder& order) {
  const int64_t height = rows.stretch.resized;
  const int64_t width = columns.stretch.resized;
  std::string text;
  if (height != rows.stretch.source || width != columns.stretch.source) {
    const int64_t kept = in_proportion(columns.stretch.source, height, rows.stretch.source);
    const bool distorted = std::abs(kept - width) > 1 + width / height;
    text = fmt::format(", {} to {}x{}", distorted ? "stretched" : "resized", width, height);
  }
  if (height > order.height || width > order.width) {
    text += fmt::format(", cropped from ({}, {})", columns.stretch.first, rows.stretch.first);
  }
  if (height < order.height || width < order.width) {
    text += fmt::format(", padded to begin at ({}, {})", columns.offset, rows.offset);
  }
  return text;
}

// The levels of one colour, or of grey if that is -1, in 8 or 16 bits.
void read_row(const DecodedImage& decoded, int64_t colour, int64_t row, std::span<float> levels) {
  const auto sample = [&](size_t at) -> int64_t {
    const int high = decoded.image.samples[at];
    return decoded.low_bytes.empty() ? high : high << 8 | decoded.low_bytes[at];
  };
  size_t at = row * levels.size() * 3;
  for (float& level : levels) {
    level = colour >= 0 ? sample(at + colour) : luma(sample(at), sample(at + 1), sample(at + 2));
    at += 3;
  }
}

ImageInput fit_image(std::string_view path, const DecodedImage& decoded, const ValueInfo& input,
                     const Options& options) {
  const ImageOptions& wanted = options.inputs.image;
  const DType dtype = number_type(input);
  const auto [shape, order] = target_of(input, decoded.image, options);
  const auto [rows, columns] = place(decoded.image, order, wanted);
  const Normalization normalization(wanted, dtype, order.channels);
  const float greatest = decoded.low_bytes.empty() ? 0xFF : 0xFFFF;

  Tensor tensor(DType::float32, shape);
  const std::span<float> numbers = tensor.data<float>();
  for (int64_t channel = 0; channel < order.channels; ++channel) {
    const bool is_grey = order.channels == 1 || wanted.channels == "grey";
    const int64_t colour = is_grey ? -1 : order.colour_of(channel);
    const std::vector<float> levels =
        resize([&](int64_t row, std::span<float> line) { read_row(decoded, colour, row, line); },
               rows.stretch, columns.stretch, wanted.interpolation == "bicubic", greatest);
    for (int64_t row = 0; row < order.height; ++row) {
      for (int64_t column = 0; column < order.width; ++column) {
        const int64_t y = row - rows.offset;
        const int64_t x = column - columns.offset;
        const bool inside = y >= 0 && y < rows.stretch.count && x >= 0 && x < columns.stretch.count;
        const double level =
            inside ? levels[y * columns.stretch.count + x] * 255.0 / greatest : wanted.pad;
        const double number = normalization.number_of(level, channel);
        numbers[order.index(row, column, channel)] = is_float(dtype) ? number : std::round(number);
      }
    }
  }
  for (size_t i = order.size(); i < numbers.size(); ++i) numbers[i] = numbers[i - order.size()];

  const size_t copies = numbers.size() / order.size();
  tell("note",
       fmt::format("{} is {}x{}{}{}; {} gets {}{}, as {} in {}", path, decoded.image.width,
                   decoded.image.height, decoded.orientation == 1 ? "" : " once turned upright",
                   placement_text(rows, columns, order), input_label(input),
                   copies > 1 ? fmt::format("{} copies of ", copies) : "", order.text(),
                   name_of(dtype), normalization.range_text()));
  // Integers go by way of int64, so that one which does not fit is an error.
  return {is_float(dtype) ? tensor.cast(dtype) : converted(tensor.cast(DType::int64), dtype),
          order.channels};
}

}  // namespace

bool is_image(std::string_view path, std::string_view file) {
  constexpr std::array<std::string_view, 13> kExtensions{".jpg",  ".jpeg", ".png", ".bmp", ".tif",
                                                         ".tiff", ".webp", ".jp2", ".j2k", ".pbm",
                                                         ".pgm",  ".ppm",  ".pnm"};
  return file.starts_with("\xFF\xD8\xFF") || file.starts_with("\x89PNG") ||
         std::ranges::count(kExtensions, extension_of(path)) > 0;
}

ImageInput read_image_input(std::string_view path, const Tensor& file, const ValueInfo& input,
                            const Options& options) {
  DecodeOptions limits;
  if (const uint64_t memory = options.run.max_memory; memory > 0) {
    limits.max_pixels = std::min<uint64_t>(limits.max_pixels, memory / 3);
  }
  const DecodedImage decoded = decode_image(file.data<uint8_t>(), limits);
  if (!decoded.problem.empty()) refuse("{}", decoded.problem);
  return concerning(fmt::format("{} is {}", input_label(input), describe(input.type)),
                    [&] { return fit_image(path, decoded, input, options); });
}

}  // namespace onnxrun::cli
