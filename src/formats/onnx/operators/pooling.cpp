#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "formats/onnx/lowering/window_attributes.h"
#include "ops/elementwise.h"
#include "ops/ordering.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

using Kind = ops::Pooling::Kind;

Value* pooled_input(const Call& call) {
  Value* input = call.input("X");
  require(input->rank() >= 3, "its input must have a batch, channels and a further axis, but is {}",
          to_string(input->type));
  return input;
}

ops::Window pool_window(const Call& call) {
  const Value* input = pooled_input(call);
  require(!call.integers("kernel_shape").empty(), "it lacks its attribute 'kernel_shape'");
  return sliding_window(call, *input, per_axis(call, "kernel_shape", input->rank() - 2, 1));
}

/// Pads further, so that a last window that overhangs is kept. One that would start in the padding is not.
ops::Window with_ceil_mode(const Call& call, ops::Window window) {
  if (!call.flag("ceil_mode")) return window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr end = window.pads_before[axis] + call.input("X")->shape()[axis + 2];
    const Expr rounded_up = ceil_div(end + window.pads_after[axis] - extent_of(window, axis), stride);
    const Expr last_start = min(rounded_up, floor_div(end - 1, stride)) * stride;
    window.pads_after[axis] = max(window.pads_after[axis], last_start + extent_of(window, axis) - end);
  }
  return window;
}

/// The position in the whole input of each window's first maximum. "storage_order" 1 counts pixels column by column.
Value* positions_of_maxima(const Call& call, const ops::Window& window, Value* maxima) {
  Value* input = call.input("X");
  const Shape image = part(input->shape(), 2);
  const auto source = [&](Index i, const Index& tap) {
    for (size_t axis = 0; axis < image.size(); ++axis) i[axis + 2] = tap_position(window, axis, i[axis + 2], tap[axis]);
    return i;
  };
  const auto candidate = [&](Reader& at, const Index& i, const Index& k) {
    const Index from = source(i, k);
    const Expr value = at.padded(input, from);
    Expr wins = equal(value, at(maxima, i)) | !equal(value, value);
    for (size_t axis = 0; axis < image.size(); ++axis) wins = wins & in_bounds(from[axis + 2], image[axis]);
    return select(wins, flatten(from, input->shape()), INT64_MAX);
  };
  Value* positions = ops::indexed_reduce(call.graph(), maxima->shape(), Op::Min, to_shape(window.size), candidate);
  if (!call.flag("storage_order")) return positions;
  const auto by_columns = [&](const Expr& position) {
    const Expr pixel = floor_mod(position, product(image));
    const Index index = unflatten(pixel, image);
    return position - pixel + flatten({index.rbegin(), index.rend()}, {image.rbegin(), image.rend()});
  };
  return ops::map(call.graph(), by_columns, positions);
}

Results lower_max_pool(const Call& call) {
  const ops::Window window = with_ceil_mode(call, pool_window(call));
  Value* maxima = ops::pool(call.graph(), call.input("X"), window, {.kind = Kind::Max});
  if (!call.wants_output(1)) return {maxima};
  return {maxima, positions_of_maxima(call, window, maxima)};
}

/// The indices are positions in the result, whether or not "output_shape" sets its size.
Results lower_max_unpool(const Call& call) {
  Graph& graph = call.graph();
  const ops::Window window = pool_window(call);
  Value* input = call.input("X");
  Shape shape = input->shape();
  for (size_t axis = 0; axis < window.size.size(); ++axis)
    shape[axis + 2] = tap_position(window, axis, shape[axis + 2] - 1, window.size[axis]) - window.pads_after[axis];
  if (call.has("output_shape")) shape = call.sizes("output_shape");
  const Shape flat = {product(input->shape())};
  Value* result = ops::scatter(graph, zeros(graph, input->dtype(), {product(shape)}),
                               reshaped(graph, call.shaped("I", input->shape()), flat), reshaped(graph, input, flat), 0,
                               std::nullopt);
  return {reshaped(graph, result, shape)};
}

/// The divisor may count the declared padding, but never the overhang of "ceil_mode".
Results lower_average_pool(const Call& call) {
  const ops::Window window = pool_window(call);
  ops::Pooling pooling{.kind = Kind::Average};
  if (call.flag("count_include_pad")) pooling = {Kind::Average, window.pads_before, window.pads_after};
  return {ops::pool(call.graph(), call.floats("X"), with_ceil_mode(call, window), pooling)};
}

/// The p-norm of groups of `count` elements, given a way to take their mean.
Value* norm_from_mean(const Call& call, const Expr& count, const std::function<Value*(Value*)>& mean) {
  Value* input = call.floats("X");
  const int64_t p = call.integer("p");
  require(p > 0, "its 'p' must be positive, not {}", p);
  const auto power = [&](const Expr& x) { return binary(Op::Pow, unary(Op::Abs, widened(x)), p); };
  const auto root = [&](const Expr& average) {
    const Expr total = average * cast(average.dtype(), count);
    return cast(input->dtype(), p == 2 ? unary(Op::Sqrt, total) : binary(Op::Pow, total, 1.0 / static_cast<double>(p)));
  };
  return ops::map(call.graph(), root, mean(ops::map(call.graph(), power, input)));
}

Results lower_lp_pool(const Call& call) {
  const ops::Window window = with_ceil_mode(call, pool_window(call));
  return {norm_from_mean(call, product(to_shape(window.size)), [&](Value* powers) {
    return ops::pool(call.graph(), powers, window, {Kind::Average, window.pads_before, window.pads_after});
  })};
}

Value* reduce_spatially(Graph& graph, Value* input, ops::Reduction reduction) {
  return ops::reduce(graph, input, reduction, axis_range(2, input->rank()));
}

template <ops::Reduction kReduction>
Results lower_global_pool(const Call& call) {
  return {reduce_spatially(call.graph(), pooled_input(call), kReduction)};
}

Results lower_global_lp_pool(const Call& call) {
  return {norm_from_mean(call, product(std::span(pooled_input(call)->shape()).subspan(2)),
                         [&](Value* powers) { return reduce_spatially(call.graph(), powers, ops::Reduction::Mean); })};
}

}  // namespace

std::vector<Operator> pooling_operators() {
  return {
      {"AveragePool", 1, "X", "auto_pad=NOTSET ceil_mode=0 count_include_pad=0 dilations kernel_shape pads strides",
       lower_average_pool},
      {"GlobalAveragePool", 1, "X", "", lower_global_pool<ops::Reduction::Mean>},
      {"GlobalLpPool", 2, "X", "p=2", lower_global_lp_pool},
      {"GlobalMaxPool", 1, "X", "", lower_global_pool<ops::Reduction::Max>},
      {"LpPool", 2, "X", "auto_pad=NOTSET ceil_mode=0 dilations kernel_shape p=2 pads strides", lower_lp_pool},
      {"MaxPool", 1, "X", "auto_pad=NOTSET ceil_mode=0 dilations kernel_shape pads storage_order strides",
       lower_max_pool},
      {"MaxUnpool", 9, "X I output_shape?", "kernel_shape pads strides", lower_max_unpool},
  };
}

}  // namespace eaves::onnx
