#include "base/math.h"
#include "base/parallel.h"
#include "ops/checks.h"
#include "ops/host/float_loop.h"
#include "ops/host/product.h"
#include "ops/linear/contraction.h"
#include "ops/window/sliding.h"

namespace eaves::ops {
namespace {

Expr channels_fit(const Node& node) {
  const Expr& channels = node.inputs[1]->shape()[0];
  return agree(node.inputs[0]->shape()[1], channels) & agree(floor_mod(channels, groups_of(node)), 0);
}

std::vector<TensorType> infer(const Node& node) {
  const DType dtype = contraction_dtype(node);
  const Window window = checked_filter(node);
  const Shape& input = node.inputs[0]->shape();
  const Shape& weights = node.inputs[1]->shape();
  if (!possibly(channels_fit(node)))
    fail(ErrorKind::BadInput,
         "weights of shape {} are not [in channels, out channels / groups, window...] for an input of shape {} in {} "
         "groups",
         to_string(weights), to_string(input), groups_of(node));
  Shape shape{input[0], weights[1] * groups_of(node)};
  if (!possibly(bias_fits(node, shape[1])))
    fail(ErrorKind::BadInput, "a bias of shape {} does not fit {} output channels", to_string(node.inputs[2]->shape()),
         to_string(shape[1]));
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const Expr whole = (input[axis + 2] - 1) * window.strides[axis] + reach(window, axis);
    shape.push_back(whole - window.pads_before[axis] - window.pads_after[axis]);
    require(possibly(less_equal(0, shape.back())), "the pads of a transposed convolution crop more than axis {} holds",
            axis + 2);
  }
  return {{dtype, shape}};
}

Expr assumption(const Node& node) {
  return channels_fit(node) & filter_fits(node) & bias_fits(node, node.output()->shape()[1]);
}

/// Without dilation only one tap in each stride reaches a given result, and the loop skips the others.
int64_t turns_along(const Window& window, size_t axis) {
  return window.dilations[axis] == 1 ? ceil_div(window.size[axis], window.strides[axis]) : window.size[axis];
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const Window window = Window::of(node);
  const Shape& weights = node.inputs[1]->shape();
  const int64_t groups = groups_of(node);
  const Expr group = groups == 1 ? Expr(0) : floor_div(index[1], weights[1]);
  Shape loops;
  for (size_t axis = 0; axis < window.size.size(); ++axis) loops.emplace_back(turns_along(window, axis));
  loops.push_back(floor_div(weights[0], groups));

  const Expr sum = operands.reduce(Op::Add, loops, [&](const Index& k) {
    const Expr channel = group * loops.back() + k.back();
    Index pixel{index[0], channel};
    Index weight{channel, index[1] - group * weights[1]};
    Expr is_tap = Expr::boolean(true);
    Expr is_pixel = Expr::boolean(true);
    for (size_t axis = 0; axis < window.size.size(); ++axis) {
      const int64_t stride = window.strides[axis];
      const Expr at = index[axis + 2] + window.pads_before[axis];
      if (window.dilations[axis] == 1) {
        weight.push_back(floor_mod(at, stride) + k[axis] * stride);
        pixel.push_back(floor_div(at, stride) - k[axis]);
        is_tap = is_tap & less(weight.back(), window.size[axis]);
      } else {
        const Expr corner = at - k[axis] * window.dilations[axis];
        weight.push_back(k[axis]);
        pixel.push_back(floor_div(corner, stride));
        is_pixel = is_pixel & equal(floor_mod(corner, stride), 0);
      }
      is_pixel = is_pixel & in_bounds(pixel.back(), node.inputs[0]->shape()[axis + 2]);
    }
    const Expr value = factor(node, operands, 0, pixel, is_pixel & is_tap);
    return value * factor(node, operands, 1, weight, is_tap);
  });
  return finish_sum(node, operands, sum, index[1]);
}

/// For each plane of the result, a product gives what each tap adds for each pixel, and the window scatters that.
void scatter_floats(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes, Tensor& result) {
  const Sliding sliding(Window::of(node), sizes, result.shape(), inputs[0].shape());
  const int64_t filters = inputs[1].shape()[1];
  const int64_t groups = groups_of(node);
  const int64_t depth = inputs[1].shape()[0] / groups;
  const Tiling tiling{.rows = sliding.taps(), .columns = sliding.places()};
  auto* const out = result.mutable_data<float>();
  parallel_for(result.shape()[0] * result.shape()[1], [&](int64_t plane) {
    const int64_t part = plane / filters;
    const float* weights =
        inputs[1].data<float>() + (part % groups * depth * filters + plane % filters) * sliding.taps();
    const float* pixels = inputs[0].data<float>() + part * depth * sliding.places();
    std::vector<double> totals(sliding.image_area(), bias_at(inputs, plane % result.shape()[1]));
    for (int64_t number = 0; number < tiling.count(); ++number) {
      const Tile tile = tiling.tile(number);
      const std::vector<int64_t> offsets = sliding.offsets(tile.columns);
      const auto scatter = [&](int64_t tap, const double* sums) {
        const int64_t* at = offsets.data() + tap * tile.columns.count;
        for (int64_t i = 0; i < tile.columns.count; ++i)
          if (at[i] >= 0) totals[at[i]] += sums[i];
      };
      multiply(tile, depth, matrix_rows(weights, 1, filters * sliding.taps()), matrix_rows(pixels, sliding.places(), 1),
               scatter);
    }
    std::ranges::copy(totals, out + plane * sliding.image_area());
  });
}

Expr flops(const Node& node) {
  return product(node.inputs[0]->shape()) * product(std::span(node.inputs[1]->shape()).subspan(1)) * 2;
}

}  // namespace

const Primitive kConvTranspose{.name = "conv_transpose",
                               .traits = Trait::Reduction | Trait::Contraction | Trait::KeepsAxes,
                               .infer = infer,
                               .assumption = assumption,
                               .element = element,
                               .evaluate = with_float_loop<scatter_floats>,
                               .flops = flops};

Value* conv_transpose(Graph& graph, Value* input, Value* weights, Value* bias, const Window& window, int64_t groups) {
  Attributes attributes = attributes_of(window);
  attributes.set("groups", groups);
  return graph.add_node(kConvTranspose, contraction_operands(input, weights, bias), std::move(attributes))->output();
}

}  // namespace eaves::ops
