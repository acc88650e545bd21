#include "ops/window/sliding.h"

#include "base/elements.h"
#include "ops/checks.h"

namespace eaves::ops {

Window Window::of(const Node& node) {
  return {.size = node.attributes.get<Dims>("size"),
          .strides = node.attributes.get<Dims>("strides"),
          .dilations = node.attributes.get<Dims>("dilations"),
          .pads_before = sizes_attribute(node, "pads_before"),
          .pads_after = sizes_attribute(node, "pads_after")};
}

Attributes attributes_of(const Window& window) {
  return {{"size", window.size},
          {"strides", window.strides},
          {"dilations", window.dilations},
          {"pads_before", window.pads_before},
          {"pads_after", window.pads_after}};
}

int64_t groups_of(const Node& conv) { return conv.attributes.get<int64_t>("groups"); }

Window checked_window(const Node& node) {
  const Shape& input = node.inputs[0]->shape();
  if (input.size() < 3)
    fail(ErrorKind::BadInput, "{} needs an input of shape [batch, channels, spatial...], not {}", node.primitive->name,
         to_string(input));
  Window window = Window::of(node);
  for (const char* name : {"size", "strides", "dilations"}) {
    const auto& entries = node.attributes.get<Dims>(name);
    expect_entries(node, name, entries.size(), input.size() - 2);
    require(std::ranges::min(entries) >= 1 && std::ranges::max(entries) <= kMaxSize,
            "'{}' of {} is {}, but each entry must be from 1 to {}", name, node.primitive->name, to_string(entries),
            kMaxSize);
  }
  expect_entries(node, "pads_before", window.pads_before.size(), input.size() - 2);
  expect_entries(node, "pads_after", window.pads_after.size(), input.size() - 2);
  element_count(window.size);  // Refuses a count that overflows.
  return window;
}

Window checked_filter(const Node& node) {
  Window window = checked_window(node);
  require(groups_of(node) >= 1 && groups_of(node) <= kMaxSize, "a convolution cannot have {} groups", groups_of(node));
  if (node.inputs[1]->rank() != node.inputs[0]->rank() || !possibly(filter_fits(node)))
    fail(ErrorKind::BadInput, "weights of shape {} do not fit a window of size {}", to_string(node.inputs[1]->shape()),
         to_string(window.size));
  return window;
}

Expr filter_fits(const Node& node) {
  const auto& size = node.attributes.get<Dims>("size");
  Expr fits = Expr::boolean(true);
  for (size_t axis = 0; axis < size.size(); ++axis) fits = fits & agree(node.inputs[1]->shape()[axis + 2], size[axis]);
  return fits;
}

Shape slid_shape(const Window& window, const Shape& input, const Expr& channels) {
  Shape shape{input[0], channels};
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr padded = window.pads_before[axis] + input[axis + 2] + window.pads_after[axis];
    if (!possibly(less_equal(reach(window, axis), padded)))
      fail(ErrorKind::BadInput, "a window that spans {} does not fit axis {} of the shape {}, which is {} with padding",
           reach(window, axis), axis + 2, to_string(input), to_string(padded));
    shape.push_back(floor_div(padded - reach(window, axis), window.strides[axis]) + 1);
  }
  return shape;
}

Tap tap_of(const Window& window, const Shape& input, const Index& index, const Expr& channel, const Index& tap) {
  Tap result{.index = {index[0], channel}, .inside = Expr::boolean(true)};
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr at =
        index[axis + 2] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads_before[axis];
    if (possibly(less(0, window.pads_before[axis]))) result.inside = result.inside & less_equal(0, at);
    if (possibly(less(0, window.pads_after[axis]))) result.inside = result.inside & less(at, input[axis + 2]);
    result.index.push_back(at);
  }
  return result;
}

Sliding::Sliding(const Window& window, const Bindings& sizes, const Dims& image, const Dims& places) {
  for (size_t axis = window.size.size(); axis-- > 0;) {
    axes_.push_back({.size = window.size[axis],
                     .stride = window.strides[axis],
                     .dilation = window.dilations[axis],
                     .pad = evaluate(window.pads_before[axis], sizes),
                     .image = image[axis + 2],
                     .places = places[axis + 2]});
    taps_ *= window.size[axis];
    image_area_ *= image[axis + 2];
    places_ *= places[axis + 2];
  }
}

std::vector<int64_t> Sliding::offsets(Range places) const {
  std::vector<int64_t> offsets(taps_ * places.count, 0);
  std::vector<int64_t> corners(places.count);
  int64_t inner_taps = 1;
  int64_t inner_places = 1;
  int64_t inner_image = 1;
  for (const Axis axis : axes_) {
    for (int64_t i = 0; i < places.count; ++i)
      corners[i] = (places.first + i) / inner_places % axis.places * axis.stride - axis.pad;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t shift = tap / inner_taps % axis.size * axis.dilation;
      int64_t* row = offsets.data() + tap * places.count;
      for (int64_t i = 0; i < places.count; ++i) {
        const int64_t at = corners[i] + shift;
        row[i] = row[i] >= 0 && at >= 0 && at < axis.image ? row[i] + at * inner_image : -1;
      }
    }
    inner_taps *= axis.size;
    inner_places *= axis.places;
    inner_image *= axis.image;
  }
  return offsets;
}

}  // namespace eaves::ops
