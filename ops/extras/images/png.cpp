#include <spng.h>

#include <memory>
#include <stdexcept>

#include "codecs.hpp"

namespace onnxrun::images {
namespace {

using Context = std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)>;

Context make_context(int flags) {
  Context context(spng_ctx_new(flags), spng_ctx_free);
  if (!context) throw std::bad_alloc();
  return context;
}

// Like the next, this returns libspng's error code.
int read_8_bits(spng_ctx* png, DecodedImage& decoded) {
  std::vector<uint8_t>& samples = decoded.image.samples;
  return spng_decode_image(png, samples.data(), samples.size(), SPNG_FMT_RGB8, 0);
}

int read_16_bits(spng_ctx* png, DecodedImage& decoded) {
  std::vector<uint8_t>& samples = decoded.image.samples;
  std::vector<uint16_t> rgba(samples.size() / 3 * 4);
  const int error = spng_decode_image(png, rgba.data(), rgba.size() * 2, SPNG_FMT_RGBA16, 0);
  decoded.low_bytes.resize(samples.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    const uint16_t sample = rgba[i / 3 * 4 + i % 3];
    samples[i] = sample >> 8;
    decoded.low_bytes[i] = sample & 0xFF;
  }
  return error;
}

}  // namespace

DecodedImage read_png(Bytes file, int64_t max_pixels) {
  // Texts and colour profiles are compressed too, and could otherwise grow without bound.
  constexpr size_t kMostMetadata = size_t{64} << 20;
  const Context png = make_context(0);
  spng_set_chunk_limits(png.get(), kMostMetadata, kMostMetadata);
  spng_set_png_buffer(png.get(), file.data(), file.size());
  spng_ihdr header{};
  if (const int error = spng_get_ihdr(png.get(), &header)) return refused(spng_strerror(error));
  DecodedImage decoded = blank_image(header.height, header.width, max_pixels);
  if (!decoded.problem.empty()) return decoded;
  const auto read = header.bit_depth == 16 ? read_16_bits : read_8_bits;
  if (const int error = read(png.get(), decoded)) return refused(spng_strerror(error));
  if (spng_exif exif{}; spng_get_exif(png.get(), &exif) == 0) {
    decoded.orientation = exif_orientation({reinterpret_cast<uint8_t*>(exif.data), exif.length});
  }
  return decoded;
}

std::string write_png(const Image& image) {
  std::string file;
  const auto append = [](spng_ctx*, void* target, void* bytes, size_t size) {
    static_cast<std::string*>(target)->append(static_cast<const char*>(bytes), size);
    return 0;
  };
  const Context png = make_context(SPNG_CTX_ENCODER);
  spng_set_png_stream(png.get(), append, &file);
  spng_ihdr header{.width = static_cast<uint32_t>(image.width),
                   .height = static_cast<uint32_t>(image.height),
                   .bit_depth = 8,
                   .color_type = SPNG_COLOR_TYPE_TRUECOLOR};
  if (image.channels == 1) header.color_type = SPNG_COLOR_TYPE_GRAYSCALE;
  int error = spng_set_ihdr(png.get(), &header);
  if (error == 0) {
    error = spng_encode_image(png.get(), image.samples.data(), image.samples.size(), SPNG_FMT_PNG,
                              SPNG_ENCODE_FINALIZE);
  }
  if (error != 0)
    throw std::runtime_error(std::string("cannot make a PNG: ") + spng_strerror(error));
  return file;
}

}  // namespace onnxrun::images
