// Any bytes as an image file.

#include <cstdlib>

#include "ops/extras/images/codecs.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxrun;
  // Small enough that no valid image is slow for its size alone.
  const DecodeOptions options{.max_pixels = 1 << 14};
  const DecodedImage decoded = images::decode({data, size}, options);
  const Image& image = decoded.image;
  const int64_t pixels = image.height * image.width;
  if (decoded.problem.empty() == (pixels == 0) || pixels > options.max_pixels) std::abort();
  if (image.samples.size() != pixels * 3) std::abort();
  if (!decoded.low_bytes.empty() && decoded.low_bytes.size() != pixels * 3) std::abort();
  // What was read must survive being written and read again.
  if (pixels == 0 || pixels > 64) return 0;
  const std::string png = images::write_png(image);
  const images::Bytes bytes(reinterpret_cast<const uint8_t*>(png.data()), png.size());
  if (images::decode(bytes, options).image.samples != image.samples) std::abort();
  return 0;
}
