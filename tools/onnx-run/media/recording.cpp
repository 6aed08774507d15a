#include "media/recording.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "media/resample.hpp"
#include "text.hpp"
#include "values/declared.hpp"

namespace onnxrun::cli {
namespace {

// The last axis that is not 1. The free ones before it are a batch, or channels.
size_t sample_axis(std::span<const Dimension> axes) {
  size_t last = axes.size();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].size == 1) continue;
    if (axes[axis].size == 0 || (last < axes.size() && axes[last].size > 1)) {
      refuse("that is not one channel of samples; compute its features first, and give those");
    }
    last = axis;
  }
  if (last == axes.size()) refuse("it has no axis for samples");
  return last;
}

}  // namespace

bool takes_sample_rate(const ValueInfo& input) {
  return input.name == "sr" || input.name == "sample_rate" || input.name == "sampling_rate";
}

int64_t stated_rate(const Model& model, const SoundOptions& options) {
  if (options.rate > 0) return options.rate;
  for (const auto& [key, value] : model.metadata().properties) {
    const int64_t rate = std::strtoll(value.c_str(), nullptr, 10);
    if (key == "sample_rate" && rate > 0 && rate <= SoundOptions::kHighestRate) return rate;
  }
  return 0;
}

Recording::Recording(std::string_view path, Sound sound, int64_t rate, const ValueInfo& input,
                     const Options& options)
    : samples_(std::move(sound.samples)), rate_(rate > 0 ? rate : sound.rate) {
  const double seconds = static_cast<double>(samples_.size()) / static_cast<double>(sound.rate);
  std::string note = fmt::format("{} is {} at {} Hz", path, duration_text(seconds), sound.rate);
  if (sound.is_cut_short) note += ", and cut short";
  if (sound.channels > 1) note += fmt::format(", mixed from {} channels", sound.channels);
  if (rate_ != sound.rate) {
    if (seconds * static_cast<double>(rate_) > kMostSamples) {
      refuse("at {} Hz it exceeds the limit of {} samples", rate_, grouped(kMostSamples));
    }
    samples_ = resample(samples_, sound.rate, rate_);
    note += fmt::format(", resampled to {} Hz", rate_);
  }
  concerning(fmt::format("{} is {}", input_label(input), describe(input.type)),
             [&] { choose_frame(input, options); });
  if (samples_.size() % hop_ != 0) note += ", padded with silence";
  note += fmt::format("; {} gets {}{}{}", input_label(input),
                      frame_count() > 1 ? counted(frame_count(), "frame") + " of " : "",
                      name_of(dtype_), to_string(shape_));
  tell("note", note);
  if (rate == 0) {
    tell("note", fmt::format("the model does not say which sample rate it takes; unless that is {} "
                             "Hz, give it with --rate",
                             rate_));
  }
}

void Recording::choose_frame(const ValueInfo& input, const Options& options) {
  const SoundOptions& wanted = options.inputs.sound;
  dtype_ = number_type(input);
  if (!is_float(dtype_) && dtype_ != DType::int16) refuse("samples are floats, or int16");
  const std::vector<Dimension> axes =
      requested_axes(input, options.inputs).value_or(std::vector<Dimension>(1));
  const size_t axis = sample_axis(axes);
  const int64_t fixed = axes[axis].size;
  const int64_t length = std::ssize(samples_);
  const bool is_streamed = wanted.frame > 0 || !options.run.state.empty();
  if (fixed < 0 && wanted.frame == 0 && is_streamed) {
    refuse("it does not say how many samples a frame has; give that with --frame");
  }
  hop_ = wanted.frame > 0 ? wanted.frame : fixed < 0 ? length : fixed - wanted.context.value_or(0);
  context_ = wanted.context.value_or(fixed < 0 ? 0 : fixed - hop_);
  if (hop_ <= 0 || context_ < 0 || (fixed >= 0 && context_ + hop_ != fixed)) {
    refuse("--frame and --context must add up to its {} samples", fixed);
  }
  if (length > hop_ && !is_streamed) {
    refuse(
        "the sound has {} samples; stream it with --state OUT=IN, or with --frame {} if the "
        "model has no state",
        grouped(length), hop_);
  }
  shape_ = Shape::filled(axes.size(), 1);
  shape_[axis] = context_ + hop_;
}

Tensor Recording::frame(size_t index) const {
  Tensor frame(DType::float32, shape_);
  int64_t at = static_cast<int64_t>(index) * hop_ - context_;
  for (float& sample : frame.data<float>()) {
    sample = at >= 0 && at < std::ssize(samples_) ? samples_[at] : 0;
    if (dtype_ == DType::int16) sample = to_16_bits(sample);
    ++at;
  }
  return dtype_ == DType::float32 ? frame : frame.cast(dtype_);
}

}  // namespace onnxrun::cli
