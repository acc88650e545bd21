#include <algorithm>

#include "base/elements.h"
#include "ops/movement.h"
#include "ops/quantization.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// An image has too few channels to feed a matrix unit, whereas a patch of this many pixels has enough elements.
constexpr int64_t kMostChannels = 4;
constexpr int64_t kFewestTaps = 16;

Value* flatten(Graph& graph, const Node& node) {
  if (!node.is(ops::kConv) || ops::groups_of(node) != 1 || !is_proven(node)) return nullptr;
  const Shape& image = node.inputs[0]->shape();
  const Shape& result = node.output()->shape();
  const ops::Window window = ops::Window::of(node);
  const Dims ones(window.size.size(), 1);
  const Shape zeros(window.size.size());
  if (!always(less_equal(image[1], kMostChannels)) || element_count(window.size) < kFewestTaps ||
      window.strides != window.size || window.dilations != ones || window.pads_before != zeros ||
      window.pads_after != zeros)
    return nullptr;

  Shape covered{image[0], image[1]};
  Shape tiled = covered;
  Dims order{0, 1};
  Dims places;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    covered.push_back(result[axis + 2] * window.size[axis]);
    places.push_back(std::ssize(tiled));
    order.push_back(std::ssize(tiled) + 1);
    tiled.insert(tiled.end(), {result[axis + 2], window.size[axis]});
  }
  order.insert(order.end(), places.begin(), places.end());

  Shape patches = result;
  Shape filters(result.size(), 1);
  filters[0] = result[1];
  patches[1] = filters[1] = image[1] * element_count(window.size);
  Value* whole_patches = ops::slice(graph, node.inputs[0], Shape(image.size()), Dims(image.size(), 1), covered);
  Value* input = ops::reshape(graph, ops::transpose(graph, ops::reshape(graph, whole_patches, tiled), order), patches);
  Value* weights = ops::reshape(graph, node.inputs[1], filters);
  const ops::Window pointwise{ones, ones, ones, zeros, zeros};
  if (ops::is_eight_bit(node)) return ops::eight_bit_conv(graph, input, weights, pointwise, 1);
  Value* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  return ops::conv(graph, input, weights, bias, pointwise, 1);
}

}  // namespace

bool flatten_patches(Graph& graph) { return rewrite(graph, flatten); }

}  // namespace eaves::passes
