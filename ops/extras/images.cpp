// Decodes images with Leptonica, and makes up for where it would change or refuse their colours.
// Transparency is dropped, never blended.

#include "images.hpp"

#include <leptonica/allheaders.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <memory>
#include <optional>

namespace onnxrun {
namespace {

using Bytes = std::span<const uint8_t>;

struct DestroyPix {
  void operator()(PIX* pix) const { pixDestroy(&pix); }
};
using Pix = std::unique_ptr<PIX, DestroyPix>;

std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// An unsigned number of `size` bytes, or 0 if it is not all in the file.
uint32_t number_at(Bytes bytes, size_t at, size_t size, bool big_endian) {
  uint32_t number = 0;
  for (size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    number = number << 8 | bytes[at + (big_endian ? i : size - 1 - i)];
  }
  return number;
}

/// A BMP file of 32 bits a pixel, whose channels Leptonica 1.82 mixes up or refuses. Nothing for
/// any other file.
std::optional<RgbImage> decode_wide_bitmap(Bytes bytes) {
  const auto word = [&](size_t at) { return number_at(bytes, at, 4, false); };
  constexpr uint32_t kPlain = 0;
  constexpr uint32_t kMasked = 3;
  const uint32_t encoding = word(30);
  const bool bgr = encoding == kPlain || (encoding == kMasked && word(54) == 0xFF0000 &&
                                          word(58) == 0xFF00 && word(62) == 0xFF);
  if ((word(0) & 0xFFFF) != ('B' | 'M' << 8) || word(26) >> 16 != 32 || !bgr) return std::nullopt;

  // Rows run from the bottom up, unless the height is negative.
  const int64_t height = static_cast<int32_t>(word(22));
  RgbImage image{std::abs(height), word(18)};
  const size_t start = word(10);
  const size_t pixels = image.height * image.width;
  if (pixels == 0 || start > bytes.size() || pixels > (bytes.size() - start) / 4) return RgbImage();
  image.pixels.reserve(pixels * 3);
  for (int64_t row = 0; row < image.height; ++row) {
    const uint8_t* source = &bytes[start + (height < 0 ? row : height - 1 - row) * image.width * 4];
    for (int64_t column = 0; column < image.width; ++column, source += 4) {
      for (const int channel : {2, 1, 0}) image.pixels.push_back(source[channel]);
    }
  }
  return image;
}

/// A grey or colour PNM file, as text or bytes, whose greatest sample may be any number. Nothing
/// for any other file.
std::optional<RgbImage> decode_portable_map(Bytes bytes) {
  const std::string_view text = text_of(bytes);
  const std::string_view magic = text.substr(0, 2);
  const bool is_text = magic == "P2" || magic == "P3";
  if (!is_text && magic != "P5" && magic != "P6") return std::nullopt;
  const size_t channels = magic == "P3" || magic == "P6" ? 3 : 1;

  size_t at = 2;
  const auto next_number = [&]() -> int64_t {
    while (at < text.size() && std::isdigit(bytes[at]) == 0) {
      at = text[at] == '#' ? text.find('\n', at) : at + 1;
    }
    int64_t number = at < text.size() ? 0 : -1;
    for (; at < text.size() && std::isdigit(bytes[at]) != 0; ++at) {
      number = std::min<int64_t>(number * 10 + (text[at] - '0'), 1 << 30);
    }
    return number;
  };
  RgbImage image;
  image.width = next_number();
  image.height = next_number();
  const int64_t greatest = next_number();
  if (image.width <= 0 || image.height <= 0 || greatest <= 0 || greatest > 0xFFFF)
    return RgbImage();
  const size_t samples = image.height * image.width * channels;
  const size_t width = is_text || greatest < 256 ? 1 : 2;
  if (++at > bytes.size() || samples > (bytes.size() - at) / width) return RgbImage();
  for (size_t i = 0; i < samples; ++i) {
    const int64_t sample = is_text ? next_number() : number_at(bytes, at + i * width, width, true);
    if (sample < 0) return RgbImage();
    const double level = std::rint(255.0 * std::min(sample, greatest) / greatest);
    image.pixels.insert(image.pixels.end(), 3 / channels, static_cast<uint8_t>(level));
  }
  return image;
}

/// What the channels that Leptonica returns mean.
enum class Channels : uint8_t { rgb, premultiplied, cmyk, ycbcr };

/// Leptonica turns a grey PNG black if it has a tRNS chunk.
void drop_png_transparency(std::vector<uint8_t>& file) {
  constexpr size_t kSignature = 8;
  constexpr size_t kLengthTypeAndChecksum = 12;
  for (size_t at = kSignature, size = 0; at + kLengthTypeAndChecksum <= file.size(); at += size) {
    size = std::min(number_at(file, at, 4, true) + kLengthTypeAndChecksum, file.size() - at);
    if (text_of(file).substr(at + 4, 4) != "tRNS") continue;
    file.erase(file.begin() + at, file.begin() + at + size);
    return;
  }
}

/// libtiff multiplies colours by their alpha, unless the file says that this has been done.
Channels keep_tiff_colours(std::vector<uint8_t>& file) {
  constexpr uint32_t kExtraSamples = 338;
  constexpr uint32_t kAssociated = 1;
  constexpr uint32_t kUnassociated = 2;
  constexpr size_t kEntrySize = 12;
  const bool big_endian = file[0] == 'M';
  const size_t directory = number_at(file, 4, 4, big_endian);
  for (size_t entry = number_at(file, directory, 2, big_endian); entry-- > 0;) {
    const size_t at = directory + 2 + entry * kEntrySize;
    if (number_at(file, at, 2, big_endian) != kExtraSamples) continue;
    const uint32_t alpha = number_at(file, at + 8, 2, big_endian);
    if (alpha == kUnassociated) file[at + (big_endian ? 9 : 8)] = kAssociated;
    if (alpha == kAssociated) return Channels::premultiplied;
  }
  return Channels::rgb;
}

/// Leptonica does not read the colour space of a JPEG 2000 file.
Channels jpeg2000_channels(Bytes file) {
  const size_t box = text_of(file).substr(0, text_of(file).find("jp2c")).find("colr\1");
  const uint32_t space = box == std::string_view::npos ? 0 : number_at(file, box + 7, 4, true);
  return space == 12 ? Channels::cmyk : space == 18 ? Channels::ycbcr : Channels::rgb;
}

std::array<int, 3> to_rgb(l_uint32 pixel, Channels channels) {
  const auto byte = [pixel](int shift) { return static_cast<int>(pixel >> shift & 0xFF); };
  std::array<int, 3> c{byte(L_RED_SHIFT), byte(L_GREEN_SHIFT), byte(L_BLUE_SHIFT)};
  const int fourth = byte(L_ALPHA_SHIFT);
  if (channels == Channels::ycbcr) {
    // ITU-R 601, full range.
    const auto mix = [&](double blue, double red) {
      return static_cast<int>(std::lround(c[0] + blue * (c[1] - 128) + red * (c[2] - 128)));
    };
    return {mix(0, 1.402), mix(-0.344136, -0.714136), mix(1.772, 0)};
  }
  for (int& level : c) {
    if (channels == Channels::cmyk) level = ((255 - level) * (255 - fourth) + 127) / 255;
    if (channels == Channels::premultiplied) level = fourth == 0 ? 0 : level * 255 / fourth;
  }
  return c;
}

}  // namespace

RgbImage decode_image(Bytes bytes) {
  if (auto image = decode_wide_bitmap(bytes)) return *std::move(image);
  if (auto image = decode_portable_map(bytes)) return *std::move(image);
  [[maybe_unused]] static const int kSilenced = setMsgSeverity(L_SEVERITY_NONE);
  // Leptonica tells the format from twelve bytes; a valid PBM file can be shorter.
  constexpr size_t kHeader = 12;
  std::vector<uint8_t> file(bytes.begin(), bytes.end());
  file.resize(std::max(file.size(), kHeader), '\n');
  l_int32 format = IFF_UNKNOWN;
  findFileFormatBuffer(file.data(), &format);
  if (format == IFF_PNG) drop_png_transparency(file);
  Channels channels = format == IFF_TIFF  ? keep_tiff_colours(file)
                      : format == IFF_JP2 ? jpeg2000_channels(file)
                                          : Channels::rgb;

  const Pix decoded(pixReadMem(file.data(), file.size()));
  if (!decoded) return {};
  if (channels == Channels::premultiplied && pixGetSpp(decoded.get()) != 4)
    channels = Channels::rgb;
  const Pix rgb(pixGetDepth(decoded.get()) == 32 ? pixClone(decoded.get())
                                                 : pixConvertTo32(decoded.get()));
  if (!rgb) return {};

  RgbImage image{pixGetHeight(rgb.get()), pixGetWidth(rgb.get())};
  image.pixels.resize(image.height * image.width * 3);
  uint8_t* target = image.pixels.data();
  for (const l_uint32 pixel : std::span(pixGetData(rgb.get()), image.height * image.width)) {
    for (const int level : to_rgb(pixel, channels)) *target++ = std::clamp(level, 0, 255);
  }
  return image;
}

}  // namespace onnxrun
