#pragma once

#include "cli/files/bytes.h"
#include "eaves/tensor.h"

namespace eaves::cli {

bool is_picture(Bytes file);

/// A JPEG or PNG as uint8 [height, width, 3] in RGB, turned upright as its EXIF tag says. Alpha is dropped.
/// `path` is for messages.
Tensor decode_picture(Bytes file, const std::string& path);

}  // namespace eaves::cli
