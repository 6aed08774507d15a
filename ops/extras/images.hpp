#pragma once

#include "libraries.hpp"

namespace onnxrun {

/// The module's Libraries::decode_image.
RgbImage decode_image(std::span<const uint8_t> bytes);

}  // namespace onnxrun
