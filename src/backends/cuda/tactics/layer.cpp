#include "backends/cuda/tactics/layer.h"

#include <algorithm>

#include "base/math.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace eaves::cuda {
namespace {

/// Kernels count pixels in an int, and round them up to whole tiles.
constexpr int64_t kMostPixels = int64_t{1} << 30;

std::optional<Layer> window_layer(const Node& node) {
  const ops::Window window = ops::Window::of(node);
  const Shape& in = node.inputs[0]->shape();
  const Shape& out = node.output()->shape();
  if (window.size.size() > 2 || !in[1].is_constant() || !out[1].is_constant()) return std::nullopt;
  const auto axis = [&](size_t i) {
    return Layer::Axis{in[i + 2],           out[i + 2],          window.size[i],
                       window.strides[i],   window.dilations[i], window.pads_before[i],
                       window.pads_after[i]};
  };
  return Layer{.images = in[0],
               .y = window.size.size() == 2 ? axis(0) : Layer::Axis{},
               .x = axis(window.size.size() - 1),
               .in_channels = in[1].value(),
               .out_channels = out[1].value(),
               .groups = node.is(ops::kPool) ? in[1].value() : ops::groups_of(node)};
}

std::optional<Layer> product_layer(const Node& node) {
  const Shape& in = node.inputs[0]->shape();
  const Shape& out = node.output()->shape();
  const Shape& matrix = node.inputs[1]->shape();
  if (in.size() != out.size() || !in.back().is_constant() || !out.back().is_constant() ||
      product(std::span(matrix).first(matrix.size() - 2)) != 1)
    return std::nullopt;
  const Expr rows = product(std::span(in).first(in.size() - 1));
  return Layer{.x = {.in = rows, .out = rows}, .in_channels = in.back().value(), .out_channels = out.back().value()};
}

bool has_constant_parameters(const Node& node) {
  const auto is_constant = [](const Value* value) { return value->constant.has_value(); };
  return !is_constant(node.inputs[0]) && std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
}

}  // namespace

std::optional<Layer> Layer::of(const Node& node) {
  if (!node.is(ops::kConv) && !node.is(ops::kPool) && !node.is(ops::kMatMul)) return std::nullopt;
  const DType dtype = node.output()->dtype();
  if (!is_float(dtype) || dtype == DType::Float64 || !has_constant_parameters(node)) return std::nullopt;
  std::optional<Layer> layer = node.is(ops::kMatMul) ? product_layer(node) : window_layer(node);
  if (!layer || layer->in_channels == 0 || layer->out_channels == 0 || layer->rows()->range.max > kMostPixels)
    return std::nullopt;
  layer->node = &node;
  layer->input = node.inputs[0];
  layer->weights = node.inputs.size() > 1 ? node.inputs[1] : nullptr;
  layer->bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  return layer;
}

Layout Layer::layout_for(const Value& input_or_output) const {
  // The copy engine addresses only rows that start at multiples of 16 bytes.
  constexpr int64_t kRowAlignment = 16;
  const int rank = input_or_output.rank();
  return node->is(ops::kMatMul) ? Layout::row_major(rank, kRowAlignment) : Layout::channels_last(rank, kRowAlignment);
}

Index Layer::index_in(const Value& input_or_output, const Expr& image, const Expr& at_y, const Expr& at_x,
                      const Expr& channel) const {
  const Shape& shape = input_or_output.shape();
  if (!node->is(ops::kMatMul))
    return shape.size() == 4 ? Index{image, channel, at_y, at_x} : Index{image, channel, at_x};
  Index index = unflatten(at_x, {shape.begin(), shape.end() - 1});
  index.push_back(channel);
  return index;
}

Index Layer::output_index(const Expr& row, const Expr& channel) const {
  const Index pixel = unflatten(row, {images, y.out, x.out});
  return index_in(*node->output(), pixel[0], pixel[1], pixel[2], channel);
}

Expr Layer::padded_input(KernelWriter& writer, const Expr& image, const Expr& at_y, const Expr& at_x,
                         const Expr& channel, const Expr& wanted) const {
  const Expr in_y = at_y - y.pad_before;
  const Expr in_x = at_x - x.pad_before;
  const Expr inside = wanted & in_bounds(in_y, y.in) & in_bounds(in_x, x.in);
  const Expr value = cast(DType::Float32, writer.element(*input, index_in(*input, image, in_y, in_x, channel), inside));
  if (takes_maximum(*this)) return select(inside, value, identity_of(Op::Max, DType::Float32));
  // A load that is not made gives 0 by itself.
  return writer.computes(*input) ? select(inside, value, 0.0) : value;
}

void Layer::declare_geometry(KernelWriter& writer) const {
  writer.constants({{"kChannels", out_channels},
                    {"kFilterY", y.filter},
                    {"kFilterX", x.filter},
                    {"kStrideY", y.stride},
                    {"kStrideX", x.stride},
                    {"kDilationY", y.dilation},
                    {"kDilationX", x.dilation}});
  writer.size("images", images);
  writer.size("out_height", y.out);
  writer.size("out_width", x.out);
}

void Layer::declare_reader(KernelWriter& writer, const Reading& reading, int64_t repeats) const {
  Parameters parameters;
  const Expr image = parameters.add("image", images);
  const Expr at_y = parameters.add("y", y.span(ceil_div(y.out, reading.tile_y) * reading.tile_y));
  const Expr at_x = parameters.add("x", x.span(ceil_div(x.out, reading.tile_x) * reading.tile_x));
  const Expr channel = floor_div(parameters.add_vector("group", in_channels * repeats, reading.lanes), repeats);
  writer.reader("read_input", parameters, padded_input(writer, image, at_y, at_x, channel, less(channel, in_channels)));
}

void Layer::declare_row_epilogue(KernelWriter& writer, int64_t lanes) const {
  Parameters parameters;
  const Expr row = parameters.add("row", rows());
  const Index index = output_index(row, parameters.add_vector("group", out_channels, lanes));
  writer.epilogue(parameters, index, writer.element_after(*node, Expr::argument(0, DType::Float32), index));
}

void Layer::declare_pixel_epilogue(KernelWriter& writer, int64_t lanes) const {
  Parameters parameters;
  const Expr image = parameters.add("image", images);
  const Expr at_y = parameters.add("y", y.out);
  const Expr at_x = parameters.add("x", x.out);
  const Index index = index_in(*node->output(), image, at_y, at_x, parameters.add_vector("group", out_channels, lanes));
  Expr total = Expr::argument(0, DType::Float32);
  if (weights == nullptr && !takes_maximum(*this))
    total = total * (Expr(1.0) / cast(DType::Float32, ops::pool_divisor(*node, index)));
  writer.epilogue(parameters, index, writer.element_after(*node, total, index));
}

bool takes_maximum(const Layer& layer) {
  return layer.node->is(ops::kPool) && ops::Pooling::of(*layer.node).kind == ops::Pooling::Kind::Max;
}

}  // namespace eaves::cuda
