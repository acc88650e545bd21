// What passes ask about convolutions.
#pragma once

#include <algorithm>

#include "ops/window.h"

namespace eaves::passes {

inline bool has_constant_weights(const Node& conv) {
  return std::ranges::all_of(std::span(conv.inputs).subspan(1),
                             [](const Value* value) { return value->constant.has_value(); });
}

/// Whether it is pointwise but for its strides.
inline bool mixes_single_pixels(const Node& conv) {
  const ops::Window window = ops::Window::of(conv);
  const Shape zeros(window.size.size());
  return ops::groups_of(conv) == 1 && window.size == Dims(zeros.size(), 1) && window.pads_before == zeros &&
         window.pads_after == zeros;
}

inline bool is_pointwise(const Node& conv) {
  const Dims strides = ops::Window::of(conv).strides;
  return mixes_single_pixels(conv) && strides == Dims(strides.size(), 1);
}

}  // namespace eaves::passes
