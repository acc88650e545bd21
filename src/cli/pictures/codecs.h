// What decode.cpp needs from each file format. Failures are bad input, with a message that does not name the file.
#pragma once

#include "cli/files/bytes.h"
#include "eaves/tensor.h"

namespace eaves::cli {

/// A picture as its file stores it.
struct StoredPicture {
  Tensor pixels;  ///< uint8 [height, width, 3].
  std::vector<std::byte> exif;
};

StoredPicture decode_jpeg(Bytes file);
StoredPicture decode_png(Bytes file);

/// Room for the pixels. Refuses a size that only a damaged header would claim.
Tensor blank_picture(int64_t height, int64_t width);

}  // namespace eaves::cli
