#pragma once

#include <vector>

namespace eaves {

/// How a picture of one size becomes an input of another.
enum class Resize {
  Stretch,    ///< Each axis is scaled by itself.
  Crop,       ///< The picture covers the input, and its centre is kept.
  Letterbox,  ///< The picture fits inside the input, centred on black.
};

/// How pictures and video frames are prepared for a model.
struct PictureOptions {
  Resize resize = Resize::Stretch;
  /// A float input is (pixel / 255 - mean) / deviation. Each has one value, or one for each of red, green and blue.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};  ///< The command and Python call it std.

  bool operator==(const PictureOptions& other) const {
    return resize == other.resize && mean == other.mean && deviation == other.deviation;
  }
  bool operator!=(const PictureOptions& other) const { return !(*this == other); }
};

}  // namespace eaves
