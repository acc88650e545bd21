#include <png.h>

#include <cstring>
#include <utility>

#include "base/fail.h"
#include "cli/pictures/codecs.h"

namespace eaves::cli {
namespace {

/// libpng reports errors by longjmp, which runs no destructors: all that needs one is a member.
class PngDecoder {
 public:
  explicit PngDecoder(Bytes file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  StoredPicture decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) fail(ErrorKind::BadInput, "{}", message_);
    png_set_read_fn(png_, this, read_bytes);
    png_read_info(png_, info_);
    read_pixels();
    png_read_end(png_, info_);
    keep_exif();
    return std::move(picture_);
  }

 private:
  static void give_up(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->message_ = message;
    png_longjmp(png, 1);
  }

  static void read_bytes(png_structp png, png_bytep into, size_t count) {
    Bytes& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is truncated");
    std::memcpy(into, rest.data(), count);
    rest = rest.subspan(count);
  }

  void read_pixels() {
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    picture_.pixels = blank_picture(height, width);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    ensure(std::cmp_equal(png_get_rowbytes(png_, info_), 3 * width), "libpng gives three bytes a pixel");
    for (int pass = 0; pass < passes; ++pass)
      for (int64_t y = 0; y < height; ++y)
        png_read_row(png_, picture_.pixels.mutable_data<png_byte>() + 3 * width * y, nullptr);
  }

  void keep_exif() {
    png_bytep data = nullptr;
    png_uint_32 size = 0;
    png_get_eXIf_1(png_, info_, &size, &data);
    const Bytes exif = std::as_bytes(std::span(data, size));
    picture_.exif.assign(exif.begin(), exif.end());
  }

  Bytes rest_;
  std::string message_;
  StoredPicture picture_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredPicture decode_png(Bytes file) { return PngDecoder(file).decode(); }

}  // namespace eaves::cli
