#pragma once

#include <span>
#include <string>
#include <vector>

#include "input_files.hpp"
#include "media/recording.hpp"
#include "onnxrun/session.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// The inputs that a command line gives or asks to have generated.
class Inputs {
 public:
  /// The model and the options must outlive this.
  Inputs(const Model& model, const Options& options);

  /// Runs the session on them, with the first frame of a recording. An error also names the sizes
  /// that were guessed.
  void feed(Session& session, std::span<Value> outputs) const { feed(session, values_, outputs); }
  /// The outputs of the model, or of the same file loaded in another way, but those that are state.
  /// If a recording is streamed, each has a new first axis for the frames.
  std::vector<NamedValue> run(const Model& model) const;
  /// Nothing can be run afterwards.
  void free_values() { values_.clear(); }

  bool is_streamed() const;
  /// The first one, or null.
  const Recording* recording() const {
    return recordings_.empty() ? nullptr : &recordings_[0].second;
  }
  /// Those of the last image, or 0.
  int64_t image_channels() const { return image_channels_; }

 private:
  void add(const NamedValue& named);
  void add_sounds(std::vector<GivenSound> sounds, int64_t rate);
  bool is_state(const ValueInfo& input) const;
  void generate_missing();
  void feed(Session& session, std::span<const Value> inputs, std::span<Value> outputs) const;
  std::vector<Value> stream(Session& session, std::span<const ValueInfo> outputs) const;

  const Options& options_;
  std::span<const ValueInfo> declared_;
  std::vector<Value> values_;
  std::vector<bool> given_;
  std::string guesses_;
  /// Each with the position of its input.
  std::vector<std::pair<size_t, Recording>> recordings_;
  int64_t image_channels_ = 0;
};

}  // namespace onnxrun::cli
