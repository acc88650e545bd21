// Convolutions, pools and normalisation. The primitives put channels first; passes cancel the
// transposes between one layer and the next.
#include "formats/tensorflow/lowering/call.h"
#include "ops/reduce.h"
#include "ops/window.h"

namespace eaves::tensorflow {
namespace {

using X = const Expr&;

bool has_channels_first(const Call& call) { return call.string("data_format").starts_with("NC"); }
int64_t channel_axis(const Call& call, const Value* tensor) {
  return has_channels_first(call) ? 1 : tensor->rank() - 1;
}

Value* channels_first(const Call& call, Value* tensor) {
  return with_axis_moved(call.graph(), tensor, channel_axis(call, tensor), 1);
}

Value* as_given(const Call& call, Value* tensor) {
  return with_axis_moved(call.graph(), tensor, 1, channel_axis(call, tensor));
}

/// The spatial entries of a list with one for each of `rank` axes. An empty list is all ones.
Dims spatial(const Call& call, const Dims& all, int rank) {
  if (all.empty()) return Dims(rank - 2, 1);
  require(std::ssize(all) == rank && std::ranges::min(all) >= 1 && std::ranges::max(all) <= kMaxSize,
          "{} does not describe a window over {} axes", to_string(all), rank);
  if (all[0] != 1 || all[has_channels_first(call) ? 1 : rank - 1] != 1)
    fail(ErrorKind::Unsupported, "its window {} spans the batch or the channels", to_string(all));
  const auto first = all.begin() + (has_channels_first(call) ? 2 : 1);
  return {first, first + rank - 2};
}

Expr reach(const ops::Window& window, size_t axis) { return Expr(window.size[axis] - 1) * window.dilations[axis] + 1; }

/// Adds the padding for an image of shape [batch, channels, spatial...]. SAME puts an odd cell at the end.
ops::Window padded(const Call& call, ops::Window window, const Shape& image) {
  const std::string_view padding = call.string("padding");
  const Dims amounts = call.integers("explicit_paddings");
  require(padding == "SAME" || padding == "VALID" || (padding == "EXPLICIT" && amounts.size() == 2 * image.size()),
          "its padding '{}' is not valid", padding);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr& size = image[axis + 2];
    const int64_t stride = window.strides[axis];
    const Expr all = padding == "SAME" ? max(reach(window, axis) - 1 - floor_mod(size - 1, stride), 0) : 0;
    const size_t given = 2 * (axis + (has_channels_first(call) ? 2 : 1));
    window.pads_before.push_back(padding == "EXPLICIT" ? amounts[given] : floor_div(all, 2));
    window.pads_after.push_back(padding == "EXPLICIT" ? amounts[given + 1] : all - floor_div(all, 2));
  }
  return window;
}

/// For a filter of shape [window..., in, out].
ops::Window filter_window(const Call& call, const Value* filter, const Shape& image) {
  const int rank = filter->rank();
  const std::optional<Dims> size = static_dims(part(filter->shape(), 0, rank - 2));
  if (!size) fail(ErrorKind::Unsupported, "its filter must have a fixed size, not {}", to_string(filter->shape()));
  return padded(call,
                {*size, spatial(call, call.integers("strides"), rank), spatial(call, call.integers("dilations"), rank)},
                image);
}

/// From [window..., a, b] to [b, a, window...].
Value* window_last(Graph& graph, Value* filter) {
  Dims permutation = axis_range(-2, filter->rank() - 2);
  permutation[0] = filter->rank() - 1;
  permutation[1] = filter->rank() - 2;
  return ops::transpose(graph, filter, permutation);
}

int rank_of(const Call& call) { return call.node().op.find("3D") != std::string::npos ? 5 : 4; }

Results lower_conv(const Call& call) {
  Graph& graph = call.graph();
  const int rank = rank_of(call);
  Value* image = channels_first(call, call.input(0, rank, rank));
  Value* filter = call.input(1, rank, rank);
  if (const Shape& shape = filter->shape(); call.is("DepthwiseConv2dNative"))
    filter = reshaped(graph, filter, {shape[0], shape[1], 1, shape[2] * shape[3]});
  const Expr groups = exact_quotient(image->shape()[1], filter->shape()[rank - 2], "number of channels");
  if (!groups.is_constant()) fail(ErrorKind::Unsupported, "its input must have a fixed number of channels");
  const ops::Window window = filter_window(call, filter, image->shape());
  return {as_given(call, ops::conv(graph, image, window_last(graph, filter), nullptr, window, groups.value()))};
}

/// The gradient of a convolution whose input has the given shape.
Results lower_conv_transpose(const Call& call) {
  Graph& graph = call.graph();
  const int rank = rank_of(call);
  Value* filter = call.input(1, rank, rank);
  Value* image = channels_first(call, call.input(2, rank, rank));
  Shape shape = call.sizes(0, rank);
  if (!has_channels_first(call)) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  ops::Window window = filter_window(call, filter, shape);
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr whole = (image->shape()[axis + 2] - 1) * window.strides[axis] + reach(window, axis);
    window.pads_after[axis] = whole - window.pads_before[axis] - shape[axis + 2];
  }
  const int64_t groups =
      exact_quotient(shape[1], filter->shape()[rank - 2], "number of channels").constant().value_or(1);
  return {as_given(call, ops::conv_transpose(graph, image, window_last(graph, filter), nullptr, window, groups))};
}

ops::Window pool_window(const Call& call, const Value* image) {
  const int rank = image->rank();
  const bool are_inputs = call.is("MaxPoolV2");
  return padded(call,
                {spatial(call, are_inputs ? call.constants(1) : call.integers("ksize"), rank),
                 spatial(call, are_inputs ? call.constants(2) : call.integers("strides"), rank), Dims(rank - 2, 1)},
                image->shape());
}

Results lower_pool(const Call& call) {
  using Kind = ops::Pooling::Kind;
  Value* image = channels_first(call, call.input(0, rank_of(call), rank_of(call)));
  const Kind kind = call.node().op.starts_with("Max") ? Kind::Max : Kind::Average;
  return {as_given(call, ops::pool(call.graph(), image, pool_window(call, image), {.kind = kind}))};
}

/// Where a tap of the window at `i` lies in an NHWC image.
Index tap_of(const ops::Window& window, Index i, const Index& tap) {
  for (size_t axis = 0; axis < 2; ++axis)
    i[axis + 1] = i[axis + 1] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.pads_before[axis];
  return i;
}

Results lower_pool_with_positions(const Call& call) {
  Value* image = call.input(0, 4, 4);
  const Shape& shape = image->shape();
  Value* maxima = lower_pool(call).front();
  const ops::Window window = pool_window(call, channels_first(call, image));
  const auto position = [&](Reader& at, const Index& i, const Index& k) {
    const Index tap = tap_of(window, i, k);
    const Expr inside = in_bounds(tap[1], shape[1]) & in_bounds(tap[2], shape[2]);
    const Expr flat = flatten(call.flag("include_batch_in_index") ? tap : with_axis(tap, 0, 0), shape);
    return select(inside & equal(at(image, tap, inside), at(maxima, i)), flat, product(shape));
  };
  Value* positions = ops::indexed_reduce(call.graph(), maxima->shape(), Op::Min, to_shape(window.size), position);
  return {maxima, converted(call.graph(), positions, call.dtype("Targmax", DType::Int64))};
}

/// For an NHWC image, by the attributes "strides" and "rates".
ops::Window window_over(const Call& call, const Dims& size, const Shape& in) {
  return padded(call, {size, spatial(call, call.integers("strides"), 4), spatial(call, call.integers("rates"), 4)},
                {in[0], in[3], in[1], in[2]});
}

/// An NHWC shape with a pixel for each place of the window.
Shape places_of(const ops::Window& window, Shape shape) {
  for (size_t axis = 0; axis < 2; ++axis) {
    const Expr room = window.pads_before[axis] + shape[axis + 1] + window.pads_after[axis] - reach(window, axis);
    shape[axis + 1] = floor_div(room, window.strides[axis]) + 1;
  }
  return shape;
}

Results lower_patches(const Call& call) {
  Graph& graph = call.graph();
  Value* image = call.input(0, 4, 4);
  const Shape& in = image->shape();
  const ops::Window window = window_over(call, spatial(call, call.integers("ksizes"), 4), in);
  const Shape out = joined({part(places_of(window, in), 0, 3), to_shape(window.size), {in[3]}});
  Value* patches = ops::indexed(graph, out, [&](Reader& at, const Index& i) {
    return at.padded(image, tap_of(window, {i[0], i[1], i[2], i[5]}, {i[3], i[4]}));
  });
  return {reshaped(graph, patches, {out[0], out[1], out[2], product(part(out, 3))})};
}

/// Grey-scale dilation: the largest sum of a pixel and its tap.
Results lower_dilation(const Call& call) {
  Value* image = call.input(0, 4, 4);
  Value* filter = call.input(1, 3, 3);
  const Shape& in = image->shape();
  const std::optional<Dims> size = static_dims(part(filter->shape(), 0, 2));
  if (!size) fail(ErrorKind::Unsupported, "its filter must have a fixed size, not {}", to_string(filter->shape()));
  const ops::Window window = window_over(call, *size, in);
  const auto raised = [&](Reader& at, const Index& i, const Index& k) {
    const Index tap = tap_of(window, i, k);
    const Expr inside = in_bounds(tap[1], in[1]) & in_bounds(tap[2], in[2]);
    return select(inside, at(image, tap, inside) + at(filter, {k[0], k[1], i[3]}),
                  identity_of(Op::Max, image->dtype()));
  };
  return {ops::indexed_reduce(call.graph(), places_of(window, in), Op::Max, to_shape(*size), raised)};
}

Results lower_bias_add(const Call& call) {
  Value* input = call.input(0, 2);
  Value* bias = call.input(1, 1, 1);
  return {sum(call.graph(), input, has_channels_first(call) ? along(call.graph(), bias, 1, input->rank()) : bias)};
}

/// Left in training mode, it normalises by the batch's own statistics, as in TensorFlow.
Results lower_batch_norm(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0, 2);
  const int64_t channels = channel_axis(call, input);
  const auto per_channel = [&](size_t position) {
    return along(graph, call.input(position, 1, 1), channels, input->rank());
  };
  Value* mean = per_channel(3);
  Value* variance = per_channel(4);
  Value* wide = converted(graph, input, mean->dtype());
  Results results{nullptr, call.input(3), call.input(4)};
  if (call.flag("is_training", true)) {
    Dims axes = axis_range(0, input->rank());
    axes.erase(axes.begin() + channels);
    mean = ops::reduce(graph, wide, ops::Reduction::Mean, axes);
    Value* squares = ops::map(graph, [](X x, X m) { return (x - m) * (x - m); }, wide, mean);
    variance = ops::reduce(graph, squares, ops::Reduction::Mean, axes);
    const Expr samples = cast(mean->dtype(), product(with_axis(input->shape(), channels, 1)));
    const auto unbiased = [&](X v) { return v * samples / max(samples - 1, 1); };
    results = {nullptr, without_axes(graph, mean, axes),
               without_axes(graph, ops::map(graph, unbiased, variance), axes)};
    if (call.real("exponential_avg_factor", 1) != 1) results.resize(1);
  }
  const double epsilon = call.real("epsilon", 1e-4F);
  Value* scale = ops::map(graph, [&](X s, X v) { return s / unary(Op::Sqrt, v + epsilon); }, per_channel(1), variance);
  Value* shift = ops::map(graph, [](X offset, X m, X s) { return offset - m * s; }, per_channel(2), mean, scale);
  Value* normalised = ops::map(graph, [](X x, X s, X b) { return x * s + b; }, wide, scale, shift);
  results[0] = converted(graph, normalised, input->dtype());
  return results;
}

Results lower_lrn(const Call& call) {
  Graph& graph = call.graph();
  Value* input = call.input(0, 4, 4);
  const int64_t radius = std::clamp<int64_t>(call.integer("depth_radius", 5), 0, input->shape()[3]->range.max);
  Value* squares = ops::indexed_reduce(
      graph, input->shape(), Op::Add, {2 * radius + 1}, [&](Reader& at, const Index& i, const Index& k) {
        const Expr x = widened(at.padded(input, with_axis(i, 3, i[3] + k[0] - radius)));
        return x * x;
      });
  const auto normalise = [&](X x, X total) {
    return cast(x.dtype(), widened(x) * binary(Op::Pow, total * call.real("alpha", 1) + call.real("bias", 1),
                                               -call.real("beta", 0.5)));
  };
  return {ops::map(graph, normalise, input, squares)};
}

}  // namespace

std::vector<Operator> layer_operators() {
  return {
      {"AvgPool AvgPool3D MaxPool MaxPoolV2 MaxPool3D", lower_pool},
      {"BiasAdd BiasAddV1", lower_bias_add},
      {"Conv2D Conv3D DepthwiseConv2dNative", lower_conv},
      {"Conv2DBackpropInput Conv3DBackpropInputV2", lower_conv_transpose},
      {"Dilation2D", lower_dilation},
      {"ExtractImagePatches", lower_patches},
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", lower_batch_norm, "y batch_mean batch_variance"},
      {"LRN", lower_lrn},
      {"MaxPoolWithArgmax", lower_pool_with_positions, "output argmax"},
  };
}

}  // namespace eaves::tensorflow
