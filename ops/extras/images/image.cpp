// Tells the image formats apart, limits their size and turns them upright.

#include <algorithm>

#include "codecs.hpp"

namespace onnxrun::images {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  std::string_view signature;
  DecodedImage (*read)(Bytes file, int64_t max_pixels);
};

constexpr Format kFormats[] = {
    {"JPEG", "\xFF\xD8\xFF", read_jpeg},
    {"PNG", "\x89PNG", read_png},
    {"BMP", "BM", read_bmp},
    {"TIFF", "II", read_tiff},
    {"TIFF", "MM", read_tiff},
    {"WebP", "RIFF", read_webp},
    {"JPEG 2000", "\0\0\0\x0CjP"sv, read_jpeg2000},
    {"JPEG 2000", "\xFF\x4F\xFF\x51", read_jpeg2000},
    {"PNM", "P", read_pnm},
};

void turn_upright(DecodedImage& decoded) {
  Image& image = decoded.image;
  // Orientations 2, 3 and 4 mirror the columns, both axes and the rows. 5 to 8 do as 1 to 4, to the
  // transposed image.
  const bool transposed = decoded.orientation > 4;
  const int mirroring = (decoded.orientation - 1) % 4;
  if (transposed) std::swap(image.height, image.width);
  for (std::vector<uint8_t>* samples : {&image.samples, &decoded.low_bytes}) {
    if (samples->empty()) continue;
    std::vector<uint8_t> upright(samples->size());
    uint8_t* target = upright.data();
    for (int64_t row = 0; row < image.height; ++row) {
      const int64_t y = mirroring >= 2 ? image.height - 1 - row : row;
      for (int64_t column = 0; column < image.width; ++column) {
        const int64_t x = mirroring == 1 || mirroring == 2 ? image.width - 1 - column : column;
        const int64_t pixel = transposed ? x * image.height + y : y * image.width + x;
        target = std::copy_n(samples->data() + pixel * 3, 3, target);
      }
    }
    *samples = std::move(upright);
  }
}

}  // namespace

DecodedImage blank_image(int64_t height, int64_t width, int64_t max_pixels) {
  if (height <= 0 || width <= 0) return damaged();
  if (height > max_pixels / width) {
    return refused("it has " + std::to_string(width) + "x" + std::to_string(height) +
                   " pixels, and the limit is " + std::to_string(max_pixels) + " in all");
  }
  return {.image = {height, width, 3, std::vector<uint8_t>(height * width * 3)}};
}

// EXIF data is a TIFF file without pixels: a header, and a directory of tagged entries.
int exif_orientation(Bytes exif) {
  constexpr uint32_t kOrientationTag = 274;
  constexpr uint64_t kEntrySize = 12;
  const bool big_endian = text_of(exif).starts_with("MM");
  const uint64_t directory = number_at(exif, 4, 4, big_endian);
  for (uint32_t entry = number_at(exif, directory, 2, big_endian); entry-- > 0;) {
    const uint64_t at = directory + 2 + entry * kEntrySize;
    if (number_at(exif, at, 2, big_endian) == kOrientationTag) {
      return static_cast<int>(number_at(exif, at + 8, 2, big_endian));
    }
  }
  return 1;
}

DecodedImage decode(Bytes file, const DecodeOptions& options) {
  for (const Format& format : kFormats) {
    if (!text_of(file).starts_with(format.signature)) continue;
    DecodedImage decoded = format.read(file, options.max_pixels);
    if (!decoded.problem.empty()) {
      return refused("cannot read it as " + std::string(format.name) + ": " + decoded.problem);
    }
    const bool applies = options.apply_exif || format.read == read_tiff;
    if (!applies || decoded.orientation < 1 || decoded.orientation > 8) decoded.orientation = 1;
    if (decoded.orientation != 1) turn_upright(decoded);
    return decoded;
  }
  return refused("it is not a JPEG, PNG, BMP, TIFF, WebP, JPEG 2000 or PNM image");
}

}  // namespace onnxrun::images
