#include <csetjmp>
#include <cstdio>

// jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "base/fail.h"
#include "cli/pictures/codecs.h"

namespace eaves::cli {
namespace {

/// libjpeg reports errors by longjmp, which runs no destructors: all that needs one is a member.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    // libjpeg would only warn, and fill in the rest with grey.
    errors_.emit_message = [](j_common_ptr jpeg, int) {
      if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER) give_up(jpeg);
    };
    progress_.progress_monitor = limit_scans;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  StoredPicture decode(Bytes file) {
    if (setjmp(escape_) != 0) fail(ErrorKind::BadInput, "{}", static_cast<const char*>(message_));
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
    keep_exif();
    read_pixels();
    return std::move(picture_);
  }

 private:
  [[noreturn]] static void give_up(j_common_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self.message_);
    std::longjmp(self.escape_, 1);
  }

  /// A scan of a few bytes can take a pass over the whole picture. Encoders write about ten.
  static void limit_scans(j_common_ptr jpeg) {
    constexpr int kMostScans = 100;
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    if (self.jpeg_.input_scan_number <= kMostScans) return;
    std::snprintf(self.message_, sizeof self.message_, "it has more than %d scans", kMostScans);
    std::longjmp(self.escape_, 1);
  }

  void keep_exif() {
    constexpr std::string_view kPrefix("Exif\0\0", 6);
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes bytes = std::as_bytes(std::span(marker->data, marker->data_length));
      if (as_text(bytes).starts_with(kPrefix)) return picture_.exif.assign(bytes.begin() + kPrefix.size(), bytes.end());
    }
  }

  void read_pixels() {
    const bool inks = jpeg_.num_components == 4;
    const size_t width = jpeg_.image_width;
    picture_.pixels = blank_picture(jpeg_.image_height, jpeg_.image_width);
    ink_row_.resize(inks ? 4 * width : 0);
    jpeg_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(&jpeg_);
    for (auto* rgb = picture_.pixels.mutable_data<uint8_t>(); jpeg_.output_scanline < jpeg_.output_height;
         rgb += 3 * width) {
      uint8_t* row = inks ? ink_row_.data() : rgb;
      jpeg_read_scanlines(&jpeg_, &row, 1);
      if (inks) convert_inks(rgb, width);
    }
  }

  /// CMYK is stored inverted, so each value is the share of light that its ink lets through.
  void convert_inks(uint8_t* rgb, size_t width) const {
    for (size_t x = 0; x < width; ++x)
      for (size_t c = 0; c < 3; ++c) rgb[3 * x + c] = (ink_row_[4 * x + c] * ink_row_[4 * x + 3] + 127) / 255;
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  char message_[JMSG_LENGTH_MAX]{};
  std::vector<uint8_t> ink_row_;
  StoredPicture picture_;
};

}  // namespace

StoredPicture decode_jpeg(Bytes file) { return JpegDecoder().decode(file); }

}  // namespace eaves::cli
