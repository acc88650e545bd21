#include "formats/onnx/lowering/window_attributes.h"

#include "formats/onnx/lowering/scope.h"

namespace eaves::onnx {

Dims per_axis(const Call& call, std::string_view name, size_t count, int64_t least) {
  Dims values = call.integers(name);
  if (values.empty()) values.assign(count, least);
  require(values.size() == count, "its '{}' is {}, but must have {} entries", name, to_string(values), count);
  for (const int64_t value : values) {
    require(least <= value && value <= kMaxSize, "its '{}' is {}, but each entry must be from {} to {}", name,
            to_string(values), least, kMaxSize);
  }
  return values;
}

ops::Window declared_window(const Call& call, Dims size) {
  const size_t count = size.size();
  Dims pads = per_axis(call, "pads", 2 * count, 0);
  if (auto_pad_of(call) != "NOTSET") pads.assign(2 * count, 0);
  const auto middle = pads.begin() + std::ssize(size);
  return {.size = std::move(size),
          .strides = per_axis(call, "strides", count, 1),
          .dilations = per_axis(call, "dilations", count, 1),
          .pads_before = {pads.begin(), middle},
          .pads_after = {middle, pads.end()}};
}

std::string_view auto_pad_of(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

Expr leading_share(const Call& call, const Expr& total) {
  return auto_pad_of(call) == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
}

ops::Window sliding_window(const Call& call, const Value& input, Dims size) {
  ops::Window window = declared_window(call, std::move(size));
  if (!auto_pad_of(call).starts_with("SAME")) return window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    // The last window starts at the last multiple of the stride, this far from the input's last element.
    const Expr slack = floor_mod(input.shape()[axis + 2] - 1, window.strides[axis]);
    const Expr total = max(extent_of(window, axis) - 1 - slack, 0);
    window.pads_before[axis] = leading_share(call, total);
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Dims kernel_of(const Call& call, const Value& input, const Value& weights) {
  require(input.rank() >= 3 && weights.rank() == input.rank(),
          "its input {} and its weights {} must have equally many axes, and at least 3", to_string(input.shape()),
          to_string(weights.shape()));
  const Dims kernel = call.scope().settle(part(weights.shape(), 2), "the size of the window");
  const Dims declared = call.integers("kernel_shape");
  require(declared.empty() || declared == kernel, "its 'kernel_shape' is {}, but its weights are {}",
          to_string(declared), to_string(weights.shape()));
  return kernel;
}

Shape places_of(const ops::Window& window, const Shape& image) {
  Shape places;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    const Expr padded = window.pads_before[axis] + image[axis] + window.pads_after[axis];
    places.push_back(floor_div(padded - extent_of(window, axis), window.strides[axis]) + 1);
  }
  return places;
}

}  // namespace eaves::onnx
