#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/window_attributes.h"

namespace eaves::onnx {
namespace {

/// The weights' spatial sizes, which "kernel_shape" may repeat.
Dims kernel_of(const Call& call) {
  require_one_type(call.inputs());
  const Shape& input = call.floats("X", 3)->shape();
  const Shape& weights = call.input("W")->shape();
  require(weights.size() == input.size(), "its weights {} must have as many axes as its input {}", to_string(weights),
          to_string(input));
  const std::optional<Dims> kernel = static_dims({weights.begin() + 2, weights.end()});
  if (!kernel) fail(ErrorKind::Unsupported, "its weights {} have a window of free size", to_string(weights));
  const Dims declared = call.integers("kernel_shape");
  require(declared.empty() || declared == *kernel, "its 'kernel_shape' is {}, but its weights are {}",
          to_string(declared), to_string(weights));
  return *kernel;
}

Results lower_conv(const Call& call) {
  Value* input = call.input("X");
  const ops::Window window = sliding_window(call, *input, kernel_of(call));
  return {ops::conv(call.graph(), input, call.input("W"), call.input("B"), window, call.integer("group"))};
}

/// The spatial sizes that "output_shape" or "auto_pad" ask for. Empty if the pads decide.
Shape requested_sizes(const Call& call, const Shape& input, const ops::Window& window) {
  const size_t count = window.size.size();
  Shape sizes = call.sizes("output_shape");
  if (sizes.size() == count + 2) sizes.erase(sizes.begin(), sizes.begin() + 2);
  require(sizes.empty() || sizes.size() == count, "its 'output_shape' is {}, but must have {} entries",
          to_string(sizes), count);
  if (sizes.empty() && auto_pad_of(call).starts_with("SAME"))
    for (size_t axis = 0; axis < count; ++axis) sizes.push_back(input[axis + 2] * window.strides[axis]);
  return sizes;
}

Results lower_conv_transpose(const Call& call) {
  Value* input = call.input("X");
  ops::Window window = declared_window(call, kernel_of(call));
  const Dims output_padding = per_axis(call, "output_padding", window.size.size(), 0);
  const Shape requested = requested_sizes(call, input->shape(), window);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    if (!requested.empty()) {
      const Expr full = (input->shape()[axis + 2] - 1) * window.strides[axis] + extent_of(window, axis);
      const Expr total = full + output_padding[axis] - requested[axis];
      // A result that must grow does so at its end.
      window.pads_before[axis] = leading_share(call, max(total, 0));
      window.pads_after[axis] = total - window.pads_before[axis];
    }
    window.pads_after[axis] = window.pads_after[axis] - output_padding[axis];
  }
  return {ops::conv_transpose(call.graph(), input, call.input("W"), call.input("B"), window, call.integer("group"))};
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"Conv", 1, "X W B?", "auto_pad=NOTSET dilations group=1 kernel_shape pads strides", lower_conv},
      {"ConvTranspose", 1, "X W B?",
       "auto_pad=NOTSET dilations group=1 kernel_shape output_padding output_shape pads strides", lower_conv_transpose},
  };
}

}  // namespace eaves::onnx
