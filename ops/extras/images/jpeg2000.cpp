#include <openjpeg.h>

#include <array>
#include <cmath>
#include <memory>

#include "codecs.hpp"

namespace onnxrun::images {
namespace {

using Stream = std::unique_ptr<opj_stream_t, decltype(&opj_stream_destroy)>;

Stream open_stream(Cursor& cursor) {
  Stream stream(opj_stream_create(/*buffer size*/ 1 << 16, OPJ_TRUE), opj_stream_destroy);
  if (!stream) throw std::bad_alloc();
  opj_stream_set_user_data(stream.get(), &cursor, nullptr);
  opj_stream_set_user_data_length(stream.get(), cursor.file.size());
  opj_stream_set_read_function(stream.get(), [](void* target, OPJ_SIZE_T size, void* source) {
    const OPJ_SIZE_T copied = static_cast<Cursor*>(source)->read(target, size);
    return copied > 0 ? copied : static_cast<OPJ_SIZE_T>(-1);
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T size, void* source) {
    static_cast<Cursor*>(source)->position += size;
    return size;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T position, void* source) -> OPJ_BOOL {
    static_cast<Cursor*>(source)->position = position;
    return OPJ_TRUE;
  });
  return stream;
}

// OpenJPEG takes some kilobytes for each component of each tile as soon as it reads their numbers,
// in the SIZ marker that opens the codestream. A real tile takes 14 bytes of the file or more.
bool claims_too_many_tiles(Bytes file) {
  const uint64_t start = text_of(file).find("\xFF\x4F\xFF\x51");
  if (start == std::string_view::npos) return false;
  const auto tiles_along = [&](uint64_t axis) {
    const auto field = [&](uint64_t at) { return number_at(file, start + at + axis * 4, 4, true); };
    return std::ceil((1.0 * field(8) - field(32)) / std::max<uint32_t>(field(24), 1));
  };
  return tiles_along(0) * tiles_along(1) * 14 > static_cast<double>(file.size());
}

// A component's sample in 8 bits. It may have fewer samples than the image has pixels.
int level_at(const opj_image_comp_t& component, int64_t row, int64_t column) {
  const int64_t y = std::min<int64_t>(row / component.dy, component.h - 1);
  const int64_t x = std::min<int64_t>(column / component.dx, component.w - 1);
  const int64_t range = int64_t{1} << component.prec;
  const int64_t sample = component.data[y * component.w + x] + (component.sgnd ? range / 2 : 0);
  return std::clamp<int64_t>(
      component.prec >= 8 ? sample * 256 / range : sample * 255 / (range - 1), 0, 255);
}

std::array<int, 3> rgb_at(const opj_image_t& image, int64_t row, int64_t column) {
  const auto level = [&](int component) { return level_at(image.comps[component], row, column); };
  if (image.numcomps < 3) return {level(0), level(0), level(0)};
  std::array<int, 3> levels{level(0), level(1), level(2)};
  if (image.color_space == OPJ_CLRSPC_SYCC) {
    // ITU-R 601, full range.
    const auto mix = [&](double blue, double red) {
      const double mixed = levels[0] + blue * (levels[1] - 128) + red * (levels[2] - 128);
      return std::clamp(static_cast<int>(std::lround(mixed)), 0, 255);
    };
    return {mix(0, 1.402), mix(-0.344136, -0.714136), mix(1.772, 0)};
  }
  if (image.color_space == OPJ_CLRSPC_CMYK && image.numcomps > 3) {
    for (int& ink : levels) ink = under_inks(ink, level(3));
  }
  return levels;
}

}  // namespace

DecodedImage read_jpeg2000(Bytes file, int64_t max_pixels) {
  if (claims_too_many_tiles(file)) return damaged();
  Cursor cursor{file};
  const Stream stream = open_stream(cursor);
  const std::unique_ptr<opj_codec_t, decltype(&opj_destroy_codec)> codec(
      opj_create_decompress(file[0] == 0 ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K), opj_destroy_codec);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* header = nullptr;
  const bool has_header = opj_setup_decoder(codec.get(), &parameters) != 0 &&
                          opj_read_header(stream.get(), codec.get(), &header) != 0;
  const std::unique_ptr<opj_image_t, decltype(&opj_image_destroy)> image(header, opj_image_destroy);
  if (!has_header) return damaged();
  if (image->numcomps > 5) return refused("it has more channels than four colours and alpha");

  DecodedImage decoded = blank_image(image->y1 - image->y0, image->x1 - image->x0, max_pixels);
  if (!decoded.problem.empty()) return decoded;
  if (opj_decode(codec.get(), stream.get(), image.get()) == 0 || image->numcomps == 0) {
    return damaged();
  }
  for (const opj_image_comp_t& component : std::span(image->comps, image->numcomps)) {
    const bool is_empty = component.data == nullptr || component.h == 0 || component.w == 0;
    if (is_empty || component.prec == 0 || component.prec > 32) return damaged();
  }
  uint8_t* rgb = decoded.image.samples.data();
  for (int64_t row = 0; row < decoded.image.height; ++row) {
    for (int64_t column = 0; column < decoded.image.width; ++column) {
      for (const int level : rgb_at(*image, row, column)) *rgb++ = level;
    }
  }
  return decoded;
}

}  // namespace onnxrun::images
