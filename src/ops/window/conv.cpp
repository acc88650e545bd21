#include "base/parallel.h"
#include "ops/checks.h"
#include "ops/host/float_loop.h"
#include "ops/host/product.h"
#include "ops/linear/contraction.h"
#include "ops/window/sliding.h"

namespace eaves::ops {
namespace {

Expr channels_fit(const Node& node) {
  const Shape& weights = node.inputs[1]->shape();
  return agree(node.inputs[0]->shape()[1], weights[1] * groups_of(node)) &
         agree(floor_mod(weights[0], groups_of(node)), 0);
}

std::vector<TensorType> infer(const Node& node) {
  const DType dtype = contraction_dtype(node);
  const Window window = checked_filter(node);
  const Shape& input = node.inputs[0]->shape();
  const Shape& weights = node.inputs[1]->shape();
  if (!possibly(channels_fit(node)))
    fail(ErrorKind::BadInput,
         "weights of shape {} are not [out channels, in channels / groups, window...] for an input of shape {} in {} "
         "groups",
         to_string(weights), to_string(input), groups_of(node));
  if (!possibly(bias_fits(node, weights[0])))
    fail(ErrorKind::BadInput, "a bias of shape {} does not fit {} output channels", to_string(node.inputs[2]->shape()),
         to_string(weights[0]));
  return {{dtype, slid_shape(window, input, weights[0])}};
}

Expr assumption(const Node& node) {
  return channels_fit(node) & filter_fits(node) & bias_fits(node, node.output()->shape()[1]);
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Window window = Window::of(node);
  const Shape& weights = node.inputs[1]->shape();
  const int64_t groups = groups_of(node);
  const Expr group = groups == 1 ? Expr(0) : floor_div(index[1], floor_div(weights[0], groups));
  Shape loops = to_shape(window.size);
  loops.push_back(weights[1]);
  const Expr sum = operands.reduce(Op::Add, loops, [&](const Index& k) {
    const Tap tap = tap_of(window, node.inputs[0]->shape(), index, group * weights[1] + k.back(), k);
    Index weight{index[1], k.back()};
    weight.insert(weight.end(), k.begin(), k.end() - 1);
    const Expr pixel = factor(node, operands, 0, tap.index, tap.inside);
    return pixel * factor(node, operands, 1, weight);
  });
  return finish_sum(node, operands, sum, index[1]);
}

/// For each image and group, the weights times a matrix that has a row for each channel and tap.
void convolve_floats(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes, Tensor& result) {
  const Sliding sliding(Window::of(node), sizes, inputs[0].shape(), result.shape());
  const int64_t groups = groups_of(node);
  const int64_t channels = inputs[1].shape()[1];
  const int64_t depth = channels * sliding.taps();
  const Tiling tiling{.rows = result.shape()[1] / groups, .columns = sliding.places()};
  const SumWriter out(result);
  parallel_for(result.shape()[0] * groups * tiling.count(), [&](int64_t task) {
    const int64_t part = task / tiling.count();
    const int64_t first_filter = part % groups * tiling.rows;
    const Tile tile = tiling.tile(task % tiling.count());
    const std::vector<int64_t> offsets = sliding.offsets(tile.columns);
    const auto patches = [&](int64_t k, Range places, double* into) {
      const float* plane = inputs[0].data<float>() + (part * channels + k / sliding.taps()) * sliding.image_area();
      const int64_t* at = offsets.data() + k % sliding.taps() * places.count;
      for (int64_t i = 0; i < places.count; ++i) into[i] = at[i] < 0 ? 0 : plane[at[i]];
    };
    const auto store = [&](int64_t filter, const double* sums) {
      const double bias = bias_at(inputs, first_filter + filter);
      const int64_t to = (part * tiling.rows + filter) * tiling.columns + tile.columns.first;
      for (int64_t i = 0; i < tile.columns.count; ++i) out.write(to + i, sums[i] + bias);
    };
    multiply(tile, depth, matrix_rows(inputs[1].data<float>() + first_filter * depth, depth, 1), patches, store);
  });
}

Expr flops(const Node& node) {
  return product(node.output()->shape()) * product(std::span(node.inputs[1]->shape()).subspan(1)) * 2;
}

}  // namespace

const Primitive kConv{.name = "conv",
                      .traits = Trait::Reduction | Trait::Contraction | Trait::KeepsAxes,
                      .infer = infer,
                      .assumption = assumption,
                      .element = element,
                      .evaluate = with_float_loop<convolve_floats>,
                      .flops = flops};

Value* conv(Graph& graph, Value* input, Value* weights, Value* bias, const Window& window, int64_t groups) {
  Attributes attributes = attributes_of(window);
  attributes.set("groups", groups);
  return graph.add_node(kConv, contraction_operands(input, weights, bias), std::move(attributes))->output();
}

}  // namespace eaves::ops
