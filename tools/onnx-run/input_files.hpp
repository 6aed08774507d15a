#pragma once

// Reading the arguments of -i.

#include <span>
#include <string>
#include <vector>

#include "formats/wav.hpp"
#include "onnxrun/model.hpp"
#include "options.hpp"

namespace onnxrun::cli {

struct GivenSound {
  std::string path;
  std::string input;
  Sound sound;
};

struct Given {
  std::vector<NamedValue> values;
  /// These are not values yet, since another argument may give the rate to convert them to.
  std::vector<GivenSound> sounds;
  /// Those of the last image, or 0.
  int64_t image_channels = 0;
};

Given read_given(std::span<const ValueInfo> inputs, const Options& options);

}  // namespace onnxrun::cli
