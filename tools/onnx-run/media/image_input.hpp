#pragma once

#include <string_view>

#include "onnxrun/model.hpp"
#include "options.hpp"

namespace onnxrun::cli {

/// By a JPEG's or a PNG's first bytes, or by the name's extension.
bool is_image(std::string_view path, std::string_view file);

struct ImageInput {
  Tensor tensor;
  int64_t channels = 0;
};

/// Decodes an image file, fits it to the input, and says in a note what was done.
ImageInput read_image_input(std::string_view path, const Tensor& file, const ValueInfo& input,
                            const Options& options);

}  // namespace onnxrun::cli
