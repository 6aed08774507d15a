#pragma once

// Image files. Like the extra operators, this is part of onnxrun::extras.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace onnxrun {

struct Image {
  int64_t height = 0;
  int64_t width = 0;
  /// 3 for red, green and blue, or 1 for grey.
  int64_t channels = 3;
  /// Row by row, with the channels of a pixel side by side.
  std::vector<uint8_t> samples = {};
};

/// The grey of a colour, by ITU-R 601, in the range of its samples.
constexpr int64_t luma(int64_t red, int64_t green, int64_t blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

struct DecodeOptions {
  /// A larger image is refused as soon as its header is read.
  int64_t max_pixels = int64_t{1} << 28;
  /// Whether to turn a JPEG or a PNG as its EXIF data says. A TIFF is always turned.
  bool apply_exif = true;
};

struct DecodedImage {
  /// Always with 3 channels. Transparency is dropped, never blended.
  Image image;
  /// For a PNG of 16 bits a sample, the lower 8 bits of each.
  std::vector<uint8_t> low_bytes = {};
  /// How the file stored the image, as EXIF counts: 1 is upright, 2 to 8 are mirrored or turned.
  int orientation = 1;
  /// Why the image is empty, if it is.
  std::string problem = {};
};

/// Reads JPEG, PNG, BMP, TIFF, WebP, JPEG 2000 and PNM, and tells them apart by their contents.
DecodedImage decode_image(std::span<const uint8_t> file, const DecodeOptions& options = {});

/// The contents of a PNG file. Throws for an empty image.
std::string encode_png(const Image& image);

}  // namespace onnxrun
