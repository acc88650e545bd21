// From a decoded picture to a network's input.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// The values of --mean and --std.
std::vector<double> parse_mean(std::string_view word);
std::vector<double> parse_deviation(std::string_view word);

/// The tensor that a picture is to become.
struct PictureForm {
  DType dtype;
  bool channels_last;
  Dims shape;  ///< Channels, height and width in either order, perhaps after a batch that repeats the picture.
};

/// Whether the input is NHWC rather than NCHW. Refuses one that takes no picture.
bool takes_channels_last(const TensorInfo& input);

/// `picture` is uint8 [height, width, 3].
Tensor prepare_picture(const Tensor& picture, const PictureForm& form, const PictureOptions& options);

}  // namespace eaves::cli
