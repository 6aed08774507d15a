#pragma once

// Saving an output as an image or a sound. Each says in a note what it wrote.

#include <string>

#include "onnxrun/value.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// Undoes the options' scale, mean and deviation, unless an input image had other channels than
/// this output, which is then a mask or the like. `input_channels` is 0 without such an image.
void save_png(const std::string& path, const NamedValue& output, const ImageOptions& options,
              int64_t input_channels);

/// If `is_stacked`, the first axis counts frames, which are joined.
void save_wav(const std::string& path, const NamedValue& output, int64_t rate, bool is_stacked);

}  // namespace onnxrun::cli
