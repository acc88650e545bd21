#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "eaves/pictures.h"
#include "eaves/tensor.h"

namespace eaves {

/// How a video frame holds its pixels: the meaning of a word such as "uint8:nhwc:bgr".
struct FrameFormat {
  DType dtype = DType::UInt8;
  bool channels_last = true;
  std::string order = "rgb";  ///< A letter for each channel. Grey is "y".
  /// The height and width that the model is to get, where it leaves those free.
  std::optional<std::pair<int64_t, int64_t>> model_size;

  static FrameFormat parse(std::string_view word);

  /// The value of a channel at its brightest.
  int64_t full_scale() const { return dtype == DType::UInt8 ? 255 : 65535; }

  /// One of each, in the order of a frame's axes.
  template <class T>
  std::vector<T> arrange(T row, T column, T channel) const {
    return channels_last ? std::vector<T>{row, column, channel} : std::vector<T>{channel, row, column};
  }
};

/// The luma of ITU-R BT.601.
template <class Integer>
Integer luma(const Integer& red, const Integer& green, const Integer& blue) {
  return (red * 299 + green * 587 + blue * 114 + 500) / 1000;
}

/// Refuses a mean and a deviation that do not suit a model's input.
void check_normalisation(const PictureOptions& options, DType dtype, int64_t channels);

/// A decoded picture, uint8 [height, width, 3], as a frame without a batch axis.
Tensor frame_of(const Tensor& picture, const FrameFormat& format);

}  // namespace eaves
