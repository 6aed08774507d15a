#include <leptonica/allheaders.h>
#include <re2/re2.h>
#include <utf8proc.h>

#include <memory>
#include <optional>
#include <stdexcept>

#include "libraries.hpp"

namespace onnxrun {
namespace {

struct DestroyPix {
  void operator()(PIX* pix) const { pixDestroy(&pix); }
};
using Pix = std::unique_ptr<PIX, DestroyPix>;

/// A BMP file of 32 bits a pixel, whose channels Leptonica 1.82 mixes up or refuses. Nothing for
/// any other file.
std::optional<RgbImage> decode_wide_bitmap(std::span<const uint8_t> bytes) {
  const auto word = [&](size_t at) -> uint32_t {
    if (at + 4 > bytes.size()) return 0;
    return bytes[at] | bytes[at + 1] << 8 | bytes[at + 2] << 16 | uint32_t{bytes[at + 3]} << 24;
  };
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

RgbImage decode_image(std::span<const uint8_t> bytes) {
  if (auto bitmap = decode_wide_bitmap(bytes)) return *std::move(bitmap);
  [[maybe_unused]] static const int kSilenced = setMsgSeverity(L_SEVERITY_NONE);
  // Leptonica tells the format from twelve bytes; a valid PNM file can be shorter.
  constexpr size_t kHeader = 12;
  std::vector<uint8_t> padded;
  if (bytes.size() < kHeader) {
    padded.assign(bytes.begin(), bytes.end());
    padded.resize(kHeader, '\n');
    bytes = padded;
  }
  const Pix decoded(pixReadMem(bytes.data(), bytes.size()));
  if (!decoded) return {};
  const Pix rgb(pixGetDepth(decoded.get()) == 32 ? pixClone(decoded.get())
                                                 : pixConvertTo32(decoded.get()));
  if (!rgb) return {};

  RgbImage image{pixGetHeight(rgb.get()), pixGetWidth(rgb.get())};
  image.pixels.resize(image.height * image.width * 3);
  uint8_t* target = image.pixels.data();
  for (const l_uint32 pixel : std::span(pixGetData(rgb.get()), image.height * image.width)) {
    *target++ = pixel >> L_RED_SHIFT;
    *target++ = pixel >> L_GREEN_SHIFT;
    *target++ = pixel >> L_BLUE_SHIFT;
  }
  return image;
}

Matcher compile_regex(const std::string& pattern) {
  const auto regex = std::make_shared<RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) throw std::invalid_argument("the pattern is malformed: " + regex->error());
  return [regex](std::string_view text) {
    return RE2::FullMatch({text.data(), text.size()}, *regex);
  };
}

std::string change_case(std::string_view text, bool upper) {
  std::string changed;
  while (!text.empty()) {
    utf8proc_int32_t letter = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                         static_cast<utf8proc_ssize_t>(text.size()), &letter);
    if (length <= 0) throw std::invalid_argument("a string is not valid UTF-8");
    text.remove_prefix(length);
    // utf8proc gives the sharp s a capital, which Unicode's mapping does not.
    if (letter != U'ß') letter = upper ? utf8proc_toupper(letter) : utf8proc_tolower(letter);
    utf8proc_uint8_t encoded[4];
    changed.append(reinterpret_cast<const char*>(encoded), utf8proc_encode_char(letter, encoded));
  }
  return changed;
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const Libraries onnxrun_libraries_1{decode_image, compile_regex, change_case};

}  // namespace onnxrun
