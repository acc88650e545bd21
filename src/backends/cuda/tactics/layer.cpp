#include "backends/cuda/tactics/layer.h"

#include "backends/cuda/codegen/rounding.h"
#include "base/math.h"
#include "ops/matmul.h"
#include "ops/window.h"

namespace eaves::cuda {

std::optional<Layer> Layer::of(const Node& node) {
  std::optional<LayerGeometry> geometry = LayerGeometry::of(node);
  if (!geometry) geometry = LayerGeometry::of_integers(node);
  return geometry ? std::optional(Layer{*geometry}) : std::nullopt;
}

bool Layer::can_sum_in_floats() const {
  constexpr int64_t kLargestProduct = 255 * 128;
  return is_float(input->dtype()) || taps() * (in_channels / groups) * kLargestProduct <= 1 << 24;
}

Layout Layer::layout_for(const Value& input_or_output) const {
  // The copy engine addresses only rows that start at multiples of 16 bytes.
  constexpr int64_t kRowAlignment = 16;
  const int rank = input_or_output.rank();
  return node->is(ops::kMatMul) ? Layout::row_major(rank, kRowAlignment) : Layout::channels_last(rank, kRowAlignment);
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

void Layer::declare_row_epilogue(KernelWriter& writer, int64_t lanes, DType total) const {
  Parameters parameters;
  const Expr row = parameters.add("row", rows());
  const Index index = output_index(row, parameters.add_vector("group", out_channels, lanes));
  writer.epilogue(parameters, index, writer.element_after(*node, Expr::argument(0, total), index), total);
}

void Layer::declare_pixel_epilogue(KernelWriter& writer, int64_t lanes) const {
  declare_pixel_epilogue(writer, lanes, DType::Float32, [&](const Expr& total, const Index& index) {
    if (weights != nullptr) return total;
    if (!takes_maximum(*this)) return total * (Expr(1.0) / cast(DType::Float32, ops::pool_divisor(*node, index)));
    return nearest(input->dtype(), total);
  });
}

void Layer::declare_pixel_epilogue(KernelWriter& writer, int64_t lanes, DType total,
                                   const std::function<Expr(const Expr&, const Index&)>& result_at) const {
  Parameters parameters;
  const Expr image = parameters.add("image", images);
  const Expr at_y = parameters.add("y", y.out);
  const Expr at_x = parameters.add("x", x.out);
  const Index index = index_in(*node->output(), image, at_y, at_x, parameters.add_vector("group", out_channels, lanes));
  writer.epilogue(parameters, index, writer.element_after(*node, result_at(Expr::argument(0, total), index), index),
                  total);
}

}  // namespace eaves::cuda
