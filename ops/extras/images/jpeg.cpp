#include <array>
#include <csetjmp>
#include <cstdio>

#include "codecs.hpp"

// These need <cstdio>, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace onnxrun::images {
namespace {

/// libjpeg reports an error by a call that must not return. So all that needs destroying is here,
/// outside the function that it jumps back to.
class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  DecodedImage read(Bytes file, int64_t max_pixels) {
    if (setjmp(failure_) != 0) return refused(message_.data());
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, file.data(), file.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&info_, TRUE);
    decoded_ = blank_image(info_.image_height, info_.image_width, max_pixels);
    if (decoded_.problem.empty()) {
      read_orientation();
      read_rows();
    }
    return std::move(decoded_);
  }

 private:
  [[noreturn]] static void fail(j_common_ptr info) {
    auto* reader = static_cast<JpegReader*>(info->client_data);
    info->err->format_message(info, reader->message_.data());
    std::longjmp(reader->failure_, 1);
  }

  // After these warnings libjpeg would make up the pixels that are missing.
  static void on_message(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      fail(info);
    }
  }

  // A scan takes a few bytes of the file but a pass over the image. Encoders write about ten.
  static void on_progress(j_common_ptr info) {
    constexpr int kMostScans = 100;
    if (static_cast<JpegReader*>(info->client_data)->info_.input_scan_number > kMostScans) {
      ERREXIT1(info, JERR_BAD_SCAN_SCRIPT, kMostScans + 1);
    }
  }

  void read_orientation() {
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes data(marker->data, marker->data_length);
      if (!text_of(data).starts_with(kExif)) continue;
      decoded_.orientation = exif_orientation(data.subspan(kExif.size()));
      return;
    }
  }

  void read_rows() {
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&info_);
    const size_t width = info_.output_width;
    inks_.resize(is_cmyk ? width * 4 : 0);
    while (info_.output_scanline < info_.output_height) {
      uint8_t* rgb = &decoded_.image.samples[info_.output_scanline * width * 3];
      JSAMPROW row = is_cmyk ? inks_.data() : rgb;
      jpeg_read_scanlines(&info_, &row, 1);
      // Inks are stored inverted, as Adobe's programs began to.
      for (size_t at = 0; at < inks_.size(); at += 4) {
        for (size_t ink = 0; ink < 3; ++ink) {
          *rgb++ = under_inks(255 - inks_[at + ink], 255 - inks_[at + 3]);
        }
      }
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf failure_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  std::vector<uint8_t> inks_;
  DecodedImage decoded_;
};

}  // namespace

DecodedImage read_jpeg(Bytes file, int64_t max_pixels) {
  return JpegReader().read(file, max_pixels);
}

}  // namespace onnxrun::images
