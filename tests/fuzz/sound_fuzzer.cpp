// Any bytes as a WAV file.

#include <algorithm>
#include <cstdlib>

#include "formats/wav.hpp"
#include "limited.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxrun;
  cli::Sound sound;
  fuzz::allowing_errors([&] {
    sound = cli::parse_wav({reinterpret_cast<const char*>(data), size});
  });
  if (sound.channels == 0) return 0;
  if (sound.samples.empty() || sound.samples.size() > size || sound.rate <= 0) std::abort();
  // What was read must survive being written and read again.
  std::vector<int16_t> samples;
  for (const float sample : sound.samples) samples.push_back(cli::to_16_bits(sample));
  const cli::Sound again = cli::parse_wav(
      cli::wav_header(samples.size(), 1, sound.rate)
          .append(reinterpret_cast<const char*>(samples.data()), samples.size() * 2));
  if (again.rate != sound.rate ||
      !std::ranges::equal(again.samples, samples, {}, cli::to_16_bits)) {
    std::abort();
  }
  return 0;
}
