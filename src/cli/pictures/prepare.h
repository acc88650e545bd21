// From a decoded picture to a network's input.
//
// PictureOptions and PictureForm describe the whole step as plain data, and its operand is the uint8 tensor that a
// decoder or a camera gives. A graph in front of the model can therefore take the place of prepare_picture alone.
#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

enum class Fit {
  Stretch,    ///< Each axis is scaled by itself.
  Crop,       ///< The picture covers the input, and its centre is kept.
  Letterbox,  ///< The picture fits inside the input, centred on black.
};

struct PictureOptions {
  Fit fit = Fit::Stretch;
  /// A float input is (pixel / 255 - mean) / deviation. Each has one value, or one for each channel.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};

  bool operator==(const PictureOptions&) const = default;
};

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
