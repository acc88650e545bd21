// The geometry that convolutions and pooling share.
#pragma once

#include "ops/host/range.h"
#include "ops/window.h"

namespace eaves::ops {

Attributes attributes_of(const Window& window);

/// The node's window, checked against the spatial axes of operand 0.
Window checked_window(const Node& node);

/// Checks the window, the groups and the rank of the weights of either kind of convolution.
Window checked_filter(const Node& node);

/// Whether the spatial sizes of the weights are the window's.
Expr filter_fits(const Node& node);

/// From the first tap to the last, both included.
inline int64_t reach(const Window& window, size_t axis) { return (window.size[axis] - 1) * window.dilations[axis] + 1; }

/// The shape of the result of sliding `window` over `input`.
Shape slid_shape(const Window& window, const Shape& input, const Expr& channels);

/// An element under a window.
struct Tap {
  Index index;
  Expr inside;  ///< False in the padding.
};

/// What `tap`, which starts with an index for each spatial axis, reads of `channel` for the result at `index`.
Tap tap_of(const Window& window, const Shape& input, const Index& index, const Expr& channel, const Index& tap);

/// The same in numbers, for the host's loops. Places and taps count in row-major order over the spatial axes.
class Sliding {
 public:
  /// `image` is the shape that the window slides over, and `places` the one with an element for each of its places.
  Sliding(const Window& window, const Bindings& sizes, const Dims& image, const Dims& places);

  int64_t taps() const { return taps_; }
  int64_t image_area() const { return image_area_; }
  int64_t places() const { return places_; }

  /// For each tap, and within it for each of `places`, the offset into a plane of the image, or -1 in the padding.
  std::vector<int64_t> offsets(Range places) const;

 private:
  struct Axis {
    int64_t size, stride, dilation, pad, image, places;
  };

  std::vector<Axis> axes_;  ///< Innermost first.
  int64_t taps_ = 1;
  int64_t image_area_ = 1;
  int64_t places_ = 1;
};

}  // namespace eaves::ops
