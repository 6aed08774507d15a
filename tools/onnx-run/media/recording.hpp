#pragma once

#include <string>
#include <vector>

#include "formats/wav.hpp"
#include "onnxrun/model.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// Whether an input is named as those are that tell a model the sample rate.
bool takes_sample_rate(const ValueInfo& input);
/// The rate that --rate or the model's metadata gives, or else 0.
int64_t stated_rate(const Model& model, const SoundOptions& options);

/// A sound, cut into the frames that an input takes.
class Recording {
 public:
  /// `rate` is the model's, or 0 if nothing tells it. A note says what was done.
  Recording(std::string_view path, Sound sound, int64_t rate, const ValueInfo& input,
            const Options& options);

  int64_t rate() const { return rate_; }
  /// From the start of one frame to that of the next.
  double frame_seconds() const { return static_cast<double>(hop_) / static_cast<double>(rate_); }
  size_t frame_count() const { return (samples_.size() + hop_ - 1) / hop_; }
  /// There is silence before and after the sound.
  Tensor frame(size_t index) const;

 private:
  void choose_frame(const ValueInfo& input, const Options& options);

  std::vector<float> samples_;
  int64_t rate_;
  DType dtype_ = DType::undefined;
  Shape shape_;
  /// A frame has `hop_` new samples, behind the `context_` that precede them.
  int64_t hop_ = 0;
  int64_t context_ = 0;
};

}  // namespace onnxrun::cli
