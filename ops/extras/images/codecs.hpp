#pragma once

// One reader for each image format, and what they share.

#include <algorithm>
#include <string_view>

#include "onnxrun/image.hpp"

namespace onnxrun::images {

using Bytes = std::span<const uint8_t>;

/// The module's Libraries::decode_image and Libraries::encode_png.
DecodedImage decode(Bytes file, const DecodeOptions& options);
std::string write_png(const Image& image);

// These leave the pixels as they are stored, and report the orientation.
DecodedImage read_bmp(Bytes file, int64_t max_pixels);
DecodedImage read_jpeg(Bytes file, int64_t max_pixels);
DecodedImage read_jpeg2000(Bytes file, int64_t max_pixels);
DecodedImage read_png(Bytes file, int64_t max_pixels);
DecodedImage read_pnm(Bytes file, int64_t max_pixels);
DecodedImage read_tiff(Bytes file, int64_t max_pixels);
DecodedImage read_webp(Bytes file, int64_t max_pixels);

inline DecodedImage refused(std::string problem) { return {.problem = std::move(problem)}; }
inline DecodedImage damaged() { return refused("it is damaged or cut short"); }
/// Room for an image of the size that a header claims, or else a problem.
DecodedImage blank_image(int64_t height, int64_t width, int64_t max_pixels);

/// The orientation in a block of EXIF data, or 1 if it has none.
int exif_orientation(Bytes exif);

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// An unsigned number of `size` bytes, or 0 if it is not all in the file.
inline uint32_t number_at(Bytes bytes, uint64_t at, size_t size, bool big_endian) {
  uint32_t number = 0;
  for (size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    number = number << 8 | bytes[at + (big_endian ? i : size - 1 - i)];
  }
  return number;
}

/// A file in memory, for the libraries that read through callbacks.
struct Cursor {
  /// Returns how many bytes were left to copy.
  size_t read(void* target, size_t size) {
    const Bytes rest = file.subspan(std::min<uint64_t>(position, file.size()));
    size = std::min(size, rest.size());
    std::copy_n(rest.data(), size, static_cast<uint8_t*>(target));
    position += size;
    return size;
  }

  Bytes file;
  uint64_t position = 0;
};

/// The light that passes one of the inks of CMYK and the black one; each counts from 0 to 255.
inline uint8_t under_inks(int ink, int black) { return ((255 - ink) * (255 - black) + 127) / 255; }

}  // namespace onnxrun::images
