// After 12 bytes, a file is a list of chunks, each with a name and a size. "fmt " says how the
// samples in "data" are stored, and the others do not matter here.
//
// libsndfile is under the LGPL, and dr_wav 0.13 never returns from some damaged headers and reads
// 8-bit silence as 0.004.

#include "formats/wav.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "formats/little_endian.hpp"

namespace onnxrun::cli {
namespace {

constexpr uint64_t kIntegers = 1;
constexpr uint64_t kFloats = 3;
constexpr uint64_t kExtensible = 0xFFFE;

struct Encoding {
  uint64_t kind = 0;
  uint64_t channels = 0;
  uint64_t rate = 0;
  /// Of one sample of one channel.
  uint64_t bytes = 0;
};

Encoding parse_encoding(std::string_view chunk) {
  Encoding encoding{number_at(chunk, 0, 2), number_at(chunk, 2, 2), number_at(chunk, 4, 4)};
  if (encoding.kind == kExtensible) encoding.kind = number_at(chunk, 24, 2);
  if (encoding.kind != kIntegers && encoding.kind != kFloats) {
    refuse("its samples are compressed (format {}); convert them to PCM", encoding.kind);
  }
  const uint64_t block = number_at(chunk, 12, 2);
  if (encoding.channels == 0 || encoding.rate == 0 || block % encoding.channels != 0) {
    refuse("its header is damaged");
  }
  const uint64_t bytes = encoding.bytes = block / encoding.channels;
  if (encoding.kind == kFloats ? bytes != 4 && bytes != 8 : bytes < 1 || bytes > 4) {
    refuse("its samples have {} bits, which is not supported", bytes * 8);
  }
  return encoding;
}

double sample_at(std::string_view data, uint64_t index, const Encoding& encoding) {
  const uint64_t bits = number_at(data, index * encoding.bytes, encoding.bytes);
  if (encoding.kind == kFloats) {
    return encoding.bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                               : std::bit_cast<double>(bits);
  }
  // Only samples of one byte are unsigned.
  if (encoding.bytes == 1) return (static_cast<double>(bits) - 128) / 128;
  // The greatest of 32 bits would round to 1 as a float.
  return std::min(static_cast<int32_t>(bits << (32 - 8 * encoding.bytes)) * 0x1p-31, 1 - 0x1p-24);
}

Sound parse_samples(std::string_view rest, uint64_t claimed, const Encoding& encoding) {
  // A program that writes to a pipe cannot know the size, and claims none or about the greatest.
  const bool is_open_ended = claimed == 0 || claimed >= 0x7FFF0000;
  const uint64_t block = encoding.channels * encoding.bytes;
  const uint64_t wanted = (is_open_ended ? rest.size() : claimed) / block;
  if (wanted > kMostSamples) {
    refuse("it has {} samples, and the limit is {}", grouped(wanted), grouped(kMostSamples));
  }
  const uint64_t count = std::min<uint64_t>(wanted, rest.size() / block);
  if (count == 0) refuse("it has no samples");
  Sound sound{std::vector<float>(count), static_cast<int64_t>(encoding.rate),
              static_cast<int64_t>(encoding.channels), count < wanted};
  uint64_t index = 0;
  for (float& sample : sound.samples) {
    double sum = 0;
    for (int64_t i = 0; i < sound.channels; ++i) sum += sample_at(rest, index++, encoding);
    sample = static_cast<float>(sum / static_cast<double>(sound.channels));
  }
  return sound;
}

}  // namespace

bool is_wav(std::string_view file) { return file.size() >= 12 && file.substr(8, 4) == "WAVE"; }

Sound parse_wav(std::string_view file) {
  if (!is_wav(file)) refuse("it is not a WAV file");
  if (file.starts_with("RIFX")) refuse("its samples are big-endian; convert them to little-endian");
  Encoding encoding;
  for (uint64_t at = 12; at + 8 <= file.size();) {
    const std::string_view name = file.substr(at, 4);
    const uint64_t size = number_at(file, at + 4, 4);
    at += 8;
    if (name == "fmt ") encoding = parse_encoding(bytes_at(file, at, size));
    if (name == "data" && encoding.kind != 0) return parse_samples(file.substr(at), size, encoding);
    at += size + size % 2;
  }
  refuse("it is damaged or cut short");
}

int16_t to_16_bits(float sample) {
  if (std::isnan(sample)) return 0;
  return static_cast<int16_t>(std::clamp(std::rint(sample * 32768), -32768.0F, 32767.0F));
}

std::string wav_header(uint64_t samples, int64_t channels, int64_t rate) {
  const uint64_t bytes = samples * 2;
  if (bytes > 0xFFFFFFFF - 36) refuse("a WAV file cannot hold {} samples", grouped(samples));
  const uint64_t count = channels;
  const uint64_t hertz = rate;
  return "RIFF" + packed({{4, 36 + bytes}}) + "WAVEfmt " +
         packed({{4, 16}, {2, kIntegers}, {2, count}, {4, hertz}, {4, hertz * count * 2}}) +
         packed({{2, count * 2}, {2, 16}}) + "data" + packed({{4, bytes}});
}

}  // namespace onnxrun::cli
