#pragma once

#include "eaves/tensor.h"

namespace eaves::cli {

/// How one axis is resized: the source's stretch from `begin` to `end`, in pixels, becomes `size` pixels.
struct AxisScale {
  double begin, end;
  int64_t size;
};

/// Resizes uint8 [height, width, channels] with a triangle filter that widens when shrinking, so that nothing aliases.
/// It agrees with Pillow's bilinear resize, on which most networks were trained, to within rounding.
Tensor resample(const Tensor& picture, const AxisScale& rows, const AxisScale& columns);

}  // namespace eaves::cli
