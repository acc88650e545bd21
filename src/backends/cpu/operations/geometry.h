#pragma once

#include "ir/attributes.h"

namespace eaves::cpu {

/// A layer's sizes and where its input lies. A step holds them as expressions.
template <class Size>
struct GeometryOf {
  struct Axis {
    Size in, out, filter, stride, dilation, pad;
    Size pitch;
    Size counted_before, counted_after;  ///< The padding that counts towards an average.
  };

  Size images, image_pitch;
  Axis y, x;
  Size in_channels, out_channels, groups;
  /// Unless it is planar, the input's channels are contiguous.
  Size is_planar, channel_pitch;

  /// Calls `action` with each field, in the order in which steps store them.
  template <class Action>
  void for_each_field(const Action& action) {
    for (Size* field : {&images, &image_pitch, &in_channels, &out_channels, &groups, &is_planar, &channel_pitch})
      action(*field);
    for (Axis* axis : {&y, &x})
      for (Size* field : {&axis->in, &axis->out, &axis->filter, &axis->stride, &axis->dilation, &axis->pad,
                          &axis->pitch, &axis->counted_before, &axis->counted_after})
        action(*field);
  }
};

using Geometry = GeometryOf<int64_t>;

inline Geometry geometry_at(const Shape& fields, const Bindings& sizes) {
  Geometry geometry{};
  size_t next = 0;
  geometry.for_each_field([&](int64_t& field) { field = evaluate(fields.at(next++), sizes); });
  return geometry;
}

}  // namespace eaves::cpu
