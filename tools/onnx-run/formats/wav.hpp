#pragma once

// WAV files of integer or float samples.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxrun::cli {

/// Over an hour and a half at 48 kHz, and 1 GB as floats.
inline constexpr uint64_t kMostSamples = uint64_t{1} << 28;

struct Sound {
  /// The mean of the file's channels. Integers are scaled to [-1, 1).
  std::vector<float> samples;
  int64_t rate = 0;
  int64_t channels = 0;
  /// Whether the file ends before its header says that it does.
  bool is_cut_short = false;
};

bool is_wav(std::string_view file);
Sound parse_wav(std::string_view file);

/// Rounds and clips. NaN becomes 0.
int16_t to_16_bits(float sample);
/// What precedes 16-bit samples, with those of the channels side by side, in a file.
std::string wav_header(uint64_t samples, int64_t channels, int64_t rate);

}  // namespace onnxrun::cli
