#include "plan/layer_geometry.h"

#include <algorithm>

#include "ops/matmul.h"
#include "ops/window.h"

namespace eaves {
namespace {

/// Kernels count pixels in an int, and round them up to whole tiles.
constexpr int64_t kMostPixels = int64_t{1} << 30;

std::optional<LayerGeometry> window_layer(const Node& node) {
  const ops::Window window = ops::Window::of(node);
  const Shape& in = node.inputs[0]->shape();
  const Shape& out = node.output()->shape();
  if (window.size.size() > 2 || !in[1].is_constant() || !out[1].is_constant()) return std::nullopt;
  const auto axis = [&](size_t i) {
    return LayerGeometry::Axis{in[i + 2],           out[i + 2],          window.size[i],
                               window.strides[i],   window.dilations[i], window.pads_before[i],
                               window.pads_after[i]};
  };
  return LayerGeometry{.images = in[0],
                       .y = window.size.size() == 2 ? axis(0) : LayerGeometry::Axis{},
                       .x = axis(window.size.size() - 1),
                       .in_channels = in[1].value(),
                       .out_channels = out[1].value(),
                       .groups = node.is(ops::kPool) ? in[1].value() : ops::groups_of(node)};
}

std::optional<LayerGeometry> product_layer(const Node& node) {
  const Shape& in = node.inputs[0]->shape();
  const Shape& out = node.output()->shape();
  const Shape& matrix = node.inputs[1]->shape();
  if (in.size() != out.size() || !in.back().is_constant() || !out.back().is_constant() ||
      product(std::span(matrix).first(matrix.size() - 2)) != 1)
    return std::nullopt;
  const Expr rows = product(std::span(in).first(in.size() - 1));
  return LayerGeometry{
      .x = {.in = rows, .out = rows}, .in_channels = in.back().value(), .out_channels = out.back().value()};
}

bool has_constant_parameters(const Node& node) {
  const auto is_constant = [](const Value* value) { return value->constant.has_value(); };
  return !is_constant(node.inputs[0]) && std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
}

bool may_be_a_layer(const Node& node) { return node.is(ops::kConv) || node.is(ops::kPool) || node.is(ops::kMatMul); }

std::optional<LayerGeometry> any_layer(const Node& node) {
  std::optional<LayerGeometry> layer = node.is(ops::kMatMul) ? product_layer(node) : window_layer(node);
  if (!layer || layer->in_channels == 0 || layer->out_channels == 0 || layer->rows()->range.max > kMostPixels)
    return std::nullopt;
  layer->node = &node;
  layer->input = node.inputs[0];
  layer->weights = node.inputs.size() > 1 ? node.inputs[1] : nullptr;
  layer->bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  return layer;
}

}  // namespace

std::optional<LayerGeometry> LayerGeometry::of(const Node& node) {
  if (!may_be_a_layer(node) || !has_constant_parameters(node)) return std::nullopt;
  const DType dtype = node.output()->dtype();
  return is_float(dtype) && dtype != DType::Float64 ? any_layer(node) : std::nullopt;
}

std::optional<LayerGeometry> LayerGeometry::of_integers(const Node& node) {
  if (!may_be_a_layer(node) || !has_constant_parameters(node)) return std::nullopt;
  const DType dtype = node.inputs[0]->dtype();
  if (dtype != DType::Int8 && dtype != DType::UInt8) return std::nullopt;
  const bool qualifies = node.is(ops::kPool) ? ops::Pooling::of(node).kind == ops::Pooling::Kind::Max
                                             : node.output()->dtype() == DType::Int32;
  return qualifies ? any_layer(node) : std::nullopt;
}

std::optional<LayerGeometry> geometry_to_price(const Node& node) {
  return node.is(ops::kConv) || node.is(ops::kMatMul) ? any_layer(node) : std::nullopt;
}

Index LayerGeometry::index_in(const Value& input_or_output, const Expr& image, const Expr& at_y, const Expr& at_x,
                              const Expr& channel) const {
  const Shape& shape = input_or_output.shape();
  if (!node->is(ops::kMatMul))
    return shape.size() == 4 ? Index{image, channel, at_y, at_x} : Index{image, channel, at_x};
  Index index = unflatten(at_x, {shape.begin(), shape.end() - 1});
  index.push_back(channel);
  return index;
}

Index LayerGeometry::output_index(const Expr& row, const Expr& channel) const {
  const Index pixel = unflatten(row, {images, y.out, x.out});
  return index_in(*node->output(), pixel[0], pixel[1], pixel[2], channel);
}

bool takes_maximum(const LayerGeometry& layer) {
  return layer.node->is(ops::kPool) && ops::Pooling::of(*layer.node).kind == ops::Pooling::Kind::Max;
}

}  // namespace eaves
