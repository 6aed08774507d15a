// Netpbm's formats. P1, P2 and P3 hold black and white, grey and colour as text, P4, P5 and P6 the
// same as bytes, and P7 has any number of channels.

#include <cctype>
#include <cmath>

#include "codecs.hpp"

namespace onnxrun::images {
namespace {

struct Scanner {
  /// The next number, of at most so many digits, or -1 at the end of the file.
  int64_t number(size_t most_digits = SIZE_MAX) {
    while (at < file.size() && std::isdigit(file[at]) == 0) {
      at = file[at] == '#' ? std::min(text_of(file).find('\n', at), file.size()) : at + 1;
    }
    int64_t value = at < file.size() ? 0 : -1;
    for (; at < file.size() && std::isdigit(file[at]) != 0 && most_digits-- > 0; ++at) {
      value = std::min<int64_t>(value * 10 + (file[at] - '0'), 1 << 30);
    }
    return value;
  }

  Bytes file;
  size_t at = 0;
};

struct Header {
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 1;
  int64_t greatest = 1;
  size_t size = 0;
};

Header read_header(Bytes file, int kind) {
  if (kind == 7) {
    const std::string_view lines = text_of(file).substr(0, text_of(file).find("ENDHDR\n"));
    const auto named = [&](std::string_view name) {
      return Scanner{file, lines.find(name)}.number();
    };
    return {named("\nWIDTH"), named("\nHEIGHT"), named("\nDEPTH"), named("\nMAXVAL"),
            lines.size() + 7};
  }
  Scanner scanner{file, 2};
  Header header{scanner.number(), scanner.number(), kind % 3 == 0 ? 3 : 1};
  if (kind % 3 != 1) header.greatest = scanner.number();
  header.size = scanner.at + 1;
  return header;
}

}  // namespace

DecodedImage read_pnm(Bytes file, int64_t max_pixels) {
  const int kind = file.size() < 2 ? 0 : file[1] - '0';
  if (kind < 1 || kind > 7) return damaged();
  const Header header = read_header(file, kind);
  const auto [width, height, channels, greatest, start] = header;
  if (width <= 0 || channels < 1 || channels > 4 || greatest < 1 || greatest > 0xFFFF) {
    return damaged();
  }
  const size_t sample_size = kind <= 3 || greatest < 256 ? 1 : 2;
  const uint64_t stride = kind == 4 ? (width + 7) / 8 : width * channels * sample_size;
  if (start > file.size() || height > (file.size() - start) / stride) return damaged();

  DecodedImage decoded = blank_image(height, width, max_pixels);
  uint8_t* rgb = decoded.image.samples.data();
  Scanner text{file, start};
  for (int64_t row = 0; row < decoded.image.height; ++row) {
    const uint64_t first = start + row * stride;
    for (int64_t i = 0; i < width * channels; ++i) {
      int64_t sample = kind <= 3   ? text.number(kind == 1 ? 1 : SIZE_MAX)
                       : kind == 4 ? file[first + i / 8] >> (7 - i % 8) & 1
                                   : number_at(file, first + i * sample_size, sample_size, true);
      if (sample < 0) return damaged();
      if (kind == 1 || kind == 4) sample = sample == 0;  // There, 1 is black.
      const bool is_alpha = channels % 2 == 0 && i % channels == channels - 1;
      const double level = std::rint(255.0 * std::min(sample, greatest) / greatest);
      if (!is_alpha) rgb = std::fill_n(rgb, channels < 3 ? 3 : 1, static_cast<uint8_t>(level));
    }
  }
  return decoded;
}

}  // namespace onnxrun::images
