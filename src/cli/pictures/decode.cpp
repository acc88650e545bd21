#include "cli/pictures/decode.h"

#include <cstring>

#include "base/fail.h"
#include "cli/pictures/codecs.h"

namespace eaves::cli {
namespace {

bool is_jpeg(Bytes file) { return as_text(file).starts_with("\xFF\xD8\xFF"); }
bool is_png(Bytes file) { return as_text(file).starts_with("\x89PNG"); }

/// The Orientation tag, from 1 to 8. Where it is missing or damaged, the picture counts as upright.
uint64_t orientation_of(Bytes exif) {
  constexpr uint64_t kOrientationTag = 0x112, kEntrySize = 12;
  const auto number = [&](uint64_t offset, int width) -> uint64_t {
    if (!contains(exif, offset, width)) return 0;
    return (as_text(exif).starts_with("II") ? little_endian : big_endian)(exif.subspan(offset, width));
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntrySize;
    const uint64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

Tensor upright(const Tensor& stored, uint64_t orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool rows_reversed = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool columns_reversed = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const int64_t height = stored.shape()[0];
  const int64_t width = stored.shape()[1];
  Tensor turned = transposed ? blank_picture(width, height) : blank_picture(height, width);
  std::byte* to = turned.mutable_data();
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = rows_reversed ? height - 1 - row : row;
      const int64_t x = columns_reversed ? width - 1 - column : column;
      std::memcpy(to + 3 * (transposed ? x * height + y : y * width + x), stored.data() + 3 * (row * width + column),
                  3);
    }
  }
  return turned;
}

}  // namespace

Tensor blank_picture(int64_t height, int64_t width) {
  constexpr int64_t kMostPixels = 500'000'000;
  require(height * width <= kMostPixels, "{} by {} pixels is too large", width, height);
  return {DType::UInt8, {height, width, 3}};
}

bool is_picture(Bytes file) { return is_jpeg(file) || is_png(file); }

Tensor decode_picture(Bytes file, const std::string& path) {
  try {
    const StoredPicture stored = is_jpeg(file) ? decode_jpeg(file) : decode_png(file);
    return upright(stored.pixels, orientation_of(stored.exif));
  } catch (const Error& error) {
    fail(error.kind(), "cannot decode the picture '{}' ({}); save or copy it again", path, error.what());
  }
}

}  // namespace eaves::cli
