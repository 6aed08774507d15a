// Windows bitmaps: indices into a palette, or colours that masks pick from 16, 24 or 32 bits.

#include <array>
#include <bit>
#include <cstdlib>

#include "codecs.hpp"

namespace onnxrun::images {

DecodedImage read_bmp(Bytes file, int64_t max_pixels) {
  const auto field = [&](uint64_t at, size_t size) { return number_at(file, at, size, false); };
  const uint64_t first_row = field(10, 4);
  const uint64_t palette = uint64_t{14} + field(14, 4);
  const int64_t width = static_cast<int32_t>(field(18, 4));
  const int64_t signed_height = static_cast<int32_t>(field(22, 4));
  const int64_t height = std::abs(signed_height);
  const uint32_t bits = field(28, 2);
  constexpr uint32_t kPlain = 0;
  constexpr uint32_t kMasked = 3;
  const uint32_t encoding = field(30, 4);
  if (encoding != kPlain && encoding != kMasked) return refused("it is compressed");
  if (width <= 0 || bits > 32 || (!std::has_single_bit(bits) && bits != 24)) return damaged();
  const uint64_t stride = (width * bits + 31) / 32 * 4;
  if (first_row > file.size() || height > (file.size() - first_row) / stride) return damaged();

  std::array<uint32_t, 3> masks{0xFF0000, 0xFF00, 0xFF};
  if (bits == 16) masks = {0x7C00, 0x3E0, 0x1F};
  if (encoding == kMasked) masks = {field(54, 4), field(58, 4), field(62, 4)};
  if (std::ranges::count(masks, 0) > 0) return damaged();

  DecodedImage decoded = blank_image(height, width, max_pixels);
  uint8_t* rgb = decoded.image.samples.data();
  for (int64_t row = 0; row < decoded.image.height; ++row) {
    // Rows run from the bottom up, unless the height is negative.
    const uint64_t start = first_row + (signed_height < 0 ? row : height - 1 - row) * stride;
    for (uint64_t bit = 0; bit < width * bits; bit += bits) {
      uint32_t pixel = field(start + bit / 8, (bits + 7) / 8);
      if (bits <= 8)
        pixel = field(palette + 4 * (pixel >> (8 - bits - bit % 8) & ((1 << bits) - 1)), 3);
      for (const uint32_t mask : masks) *rgb++ = uint64_t{pixel & mask} * 255 / mask;
    }
  }
  return decoded;
}

}  // namespace onnxrun::images
