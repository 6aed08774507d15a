#include <webp/decode.h>

#include "codecs.hpp"

namespace onnxrun::images {

DecodedImage read_webp(Bytes file, int64_t max_pixels) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(file.data(), file.size(), &width, &height) == 0) return damaged();
  DecodedImage decoded = blank_image(height, width, max_pixels);
  std::vector<uint8_t>& rgb = decoded.image.samples;
  if (decoded.problem.empty() &&
      WebPDecodeRGBInto(file.data(), file.size(), rgb.data(), rgb.size(), width * 3) == nullptr) {
    return refused("it is damaged or animated");
  }
  return decoded;
}

}  // namespace onnxrun::images
