#include <tiffio.h>

#include <array>
#include <cstdio>
#include <memory>

#include "codecs.hpp"

namespace onnxrun::images {
namespace {

using Tiff = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

Tiff open_tiff(Cursor& cursor, int64_t max_pixels) {
  const auto read = [](thandle_t handle, void* target, tmsize_t size) -> tmsize_t {
    return static_cast<Cursor*>(handle)->read(target, size);
  };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
  const auto seek = [](thandle_t handle, toff_t offset, int origin) -> toff_t {
    auto& [file, position] = *static_cast<Cursor*>(handle);
    return position = offset + (origin == SEEK_END   ? file.size()
                                : origin == SEEK_CUR ? position
                                                     : 0);
  };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t {
    return static_cast<Cursor*>(handle)->file.size();
  };
  const auto silence = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };

  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), silence, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), silence, nullptr);
  // A tile may claim to be far larger than its image. A pixel has at most four 16-bit samples.
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), max_pixels * 8);
  return {TIFFClientOpenExt("", "r", &cursor, read, write, seek, close, size, nullptr, nullptr,
                            options.get()),
          TIFFClose};
}

/// What the fourth channel of a pixel means.
enum class Fourth : uint8_t { nothing, premultiplied_alpha, black_ink };

// libtiff would multiply colours by their alpha, and rounds inks down. It hands over the samples as
// they are if it takes them for colours that are multiplied already.
Fourth ask_for_raw_samples(TIFF* tiff) {
  uint16_t samples = 0;
  uint16_t photometric = 0;
  uint16_t extras = 0;
  const uint16_t* meanings = nullptr;
  TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &samples);
  TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
  TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extras, &meanings);
  const bool is_cmyk = photometric == PHOTOMETRIC_SEPARATED && samples == 4;
  if (extras == 0 && !is_cmyk) return Fourth::nothing;
  if (extras > 0 && meanings[0] == EXTRASAMPLE_ASSOCALPHA) return Fourth::premultiplied_alpha;
  const std::vector<uint16_t> premultiplied(std::max<int>(extras, 1), EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, std::max<int>(extras, 1), premultiplied.data());
  if (is_cmyk) TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  return is_cmyk ? Fourth::black_ink : Fourth::nothing;
}

uint8_t level_of(int sample, int fourth, Fourth meaning) {
  if (meaning == Fourth::nothing) return sample;
  if (meaning == Fourth::black_ink) return under_inks(sample, fourth);
  return fourth == 0 ? 0 : std::min(sample * 255 / fourth, 255);
}

}  // namespace

DecodedImage read_tiff(Bytes file, int64_t max_pixels) {
  Cursor cursor{file};
  const Tiff tiff = open_tiff(cursor, max_pixels);
  if (!tiff) return damaged();
  const Fourth fourth = ask_for_raw_samples(tiff.get());
  TIFFRGBAImage reader{};
  std::array<char, 1024> problem{};  // The size that libtiff asks for.
  if (TIFFRGBAImageBegin(&reader, tiff.get(), /*stoponerr=*/1, problem.data()) == 0) {
    return problem[0] == '\0' ? damaged() : refused(problem.data());
  }
  const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> end(&reader, TIFFRGBAImageEnd);
  DecodedImage decoded = blank_image(reader.height, reader.width, max_pixels);
  if (!decoded.problem.empty()) return decoded;
  decoded.orientation = reader.req_orientation = reader.orientation;
  std::vector<uint32_t> pixels(decoded.image.samples.size() / 3);
  if (TIFFRGBAImageGet(&reader, pixels.data(), reader.width, reader.height) == 0) return damaged();
  uint8_t* rgb = decoded.image.samples.data();
  for (const uint32_t pixel : pixels) {
    for (const uint32_t sample : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *rgb++ = level_of(sample, TIFFGetA(pixel), fourth);
    }
  }
  return decoded;
}

}  // namespace onnxrun::images
