#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/scope.h"
#include "formats/onnx/lowering/window_attributes.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace eaves::onnx {
namespace {

Dims float_kernel(const Call& call) {
  require_one_type(call.inputs());
  return kernel_of(call, *call.floats("X"), *call.input("W"));
}

Results lower_conv(const Call& call) {
  Value* input = call.input("X");
  const ops::Window window = sliding_window(call, *input, float_kernel(call));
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
  ops::Window window = declared_window(call, float_kernel(call));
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

/// A depthwise convolution over the past samples and the new ones.
Results lower_causal_conv(const Call& call) {
  Graph& graph = call.graph();
  require_one_type(call.inputs());
  Value* input = call.floats_of_rank("input", 3);
  const Shape& shape = input->shape();
  const ops::Window window{kernel_of(call, *input, *call.input("weight")), {1}, {call.integer("dilation")}, {0}, {0}};
  require(window.dilations[0] > 0 && window.dilations[0] <= kMaxSize, "its 'dilation' must be positive");
  const Shape history = with_axis(shape, 2, extent_of(window, 0) - 1);
  Value* past = call.has("past_state") ? call.shaped("past_state", history) : zeros(graph, input->dtype(), history);
  Value* samples = ops::concat(graph, {past, input}, 2);

  const int64_t channels = call.scope().settle(call.input("weight")->shape()[0], "the number of channels");
  Value* output = ops::conv(graph, samples, call.input("weight"), call.input("bias"), window, channels);
  const auto silu = [](const Expr& x) { return cast(x.dtype(), widened(x) * unary(Op::Sigmoid, widened(x))); };
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") output = ops::map(graph, silu, output);
  return {output, section(graph, samples, 2, shape[2], history[2])};
}

/// Each pixel sums the taps that fall on it.
Results lower_col2im(const Call& call) {
  const Shape image = call.sizes("image_shape");
  const Shape block = call.sizes("block_shape");
  const Value* input = call.input("input");
  require(input->rank() == 3 && block.size() == image.size(), "it cannot put blocks {} from {} into an image {}",
          to_string(block), to_string(input->shape()), to_string(image));
  const ops::Window window = declared_window(call, Dims(block.size(), 1));
  Shape first_taps = image;  // The block's size may be a symbol, so the window leaves it out.
  for (size_t axis = 0; axis < image.size(); ++axis)
    first_taps[axis] = image[axis] - (block[axis] - 1) * window.dilations[axis];
  const Shape places = places_of(window, first_taps);
  const Expr channels = exact_quotient(input->shape()[1], product(block), "input's second size");
  Value* columns = call.shaped("input", {input->shape()[0], input->shape()[1], product(places)});

  const auto tap = [&](Reader& at, const Index& i, const Index& k) {
    Index place;
    Expr exists = Expr::boolean(true);
    for (size_t axis = 0; axis < image.size(); ++axis) {
      const Expr distance = i[axis + 2] - tap_position(window, axis, 0, k[axis]);
      place.push_back(floor_div(distance, window.strides[axis]));
      exists = exists & equal(floor_mod(distance, window.strides[axis]), 0) & in_bounds(place.back(), places[axis]);
    }
    return at(columns, {i[0], i[1] * product(block) + flatten(k, block), flatten(place, places)}, exists);
  };
  return {ops::indexed_reduce(call.graph(), joined({{input->shape()[0], channels}, image}), Op::Add, block, tap)};
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {
      {"CausalConvWithState", 27, "input weight bias? past_state?", "activation=none dilation=1", lower_causal_conv},
      {"Col2Im", 18, "input image_shape block_shape", "dilations pads strides", lower_col2im},
      {"Conv", 1, "X W B?", "auto_pad=NOTSET dilations group=1 kernel_shape pads strides", lower_conv},
      {"ConvTranspose", 1, "X W B?",
       "auto_pad=NOTSET dilations group=1 kernel_shape output_padding output_shape pads strides", lower_conv_transpose},
  };
}

}  // namespace eaves::onnx
