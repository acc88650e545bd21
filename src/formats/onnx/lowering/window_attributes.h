// The attributes that convolutions and pools share.
#pragma once

#include "formats/onnx/lowering/call.h"
#include "ops/window.h"

namespace eaves::onnx {

/// A list with an entry of at least `least` for each of `count` axes. That is also the default.
Dims per_axis(const Call& call, std::string_view name, size_t count, int64_t least);

/// "strides", "dilations" and the explicit "pads" of a window.
ops::Window declared_window(const Call& call, Dims size);

/// How many positions a window spans along an axis.
inline int64_t extent_of(const ops::Window& window, size_t axis) {
  return (window.size[axis] - 1) * window.dilations[axis] + 1;
}

std::string_view auto_pad_of(const Call& call);

/// The part of `total` padding that goes in front: SAME_UPPER puts an odd one behind, and the others in front.
Expr leading_share(const Call& call, const Expr& total);

/// The window that slides over `input`, padded as "pads" or "auto_pad" say.
ops::Window sliding_window(const Call& call, const Value& input, Dims size);

/// The spatial sizes of a convolution's weights, which "kernel_shape" may repeat.
Dims kernel_of(const Call& call, const Value& input, const Value& weights);

/// How many places a window takes along each axis of an image of these spatial sizes.
Shape places_of(const ops::Window& window, const Shape& image);

/// Where a tap of the window at a place lies in the image.
inline Expr tap_position(const ops::Window& window, size_t axis, const Expr& place, const Expr& tap) {
  return place * window.strides[axis] + tap * window.dilations[axis] - window.pads_before[axis];
}

}  // namespace eaves::onnx
