// What passes ask about convolutions.
#pragma once

#include <algorithm>

#include "ops/window.h"

namespace eaves::passes {

inline bool has_constant_weights(const Node& conv) {
  return std::ranges::all_of(std::span(conv.inputs).subspan(1),
                             [](const Value* value) { return value->constant.has_value(); });
}

inline bool is_pointwise(const Node& conv) {
  const ops::Window window = ops::Window::of(conv);
  const Dims ones(window.size.size(), 1);
  const Shape zeros(window.size.size());
  return ops::groups_of(conv) == 1 && window.size == ones && window.strides == ones && window.pads_before == zeros &&
         window.pads_after == zeros;
}

}  // namespace eaves::passes
