// A filter may be wider than its image: DeepLab's are dilated 36 times, and a ResNet ends on one pixel for small
// pictures.
#include "ops/movement.h"
#include "ops/quantization.h"
#include "ops/window.h"
#include "passes/layers.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

/// Below this many products saved, a layer does better to stay like its neighbours, whose launch it may share.
constexpr int64_t kLeastSaving = 1 << 20;

/// Takes from both ends of an axis the taps that meet only padding, with that padding. Returns the first that stays.
int64_t trim(ops::Window& window, size_t axis, const Expr& input_size, const Expr& output_size) {
  const int64_t dilation = window.dilations[axis];
  const Expr travel = (output_size - 1) * window.strides[axis];
  int64_t& size = window.size[axis];
  Expr& before = window.pads_before[axis];
  Expr& after = window.pads_after[axis];

  int64_t first = 0;
  for (; size > 1 && always(less(travel, before) & less_equal(dilation, before)); --size, ++first)
    before = before - dilation;
  for (; size > 1 && always(less_equal(input_size + before, (size - 1) * dilation) & less_equal(dilation, after));
       --size)
    after = after - dilation;
  if (size == 1) window.dilations[axis] = 1;
  return first;
}

Value* trimmed(Graph& graph, const Node& node) {
  if (!node.is(ops::kConv) || !has_constant_weights(node)) return nullptr;
  ops::Window window = ops::Window::of(node);
  const Shape& result = node.output()->shape();
  Value* weights = node.inputs[1];
  Shape kept = weights->shape();
  Shape starts(kept.size());
  Expr pixels = result[0];
  for (size_t axis = 2; axis < kept.size(); ++axis) {
    starts[axis] = trim(window, axis - 2, node.inputs[0]->shape()[axis], result[axis]);
    kept[axis] = window.size[axis - 2];
    pixels = pixels * result[axis];
  }
  if (always(less((product(weights->shape()) - product(kept)) * pixels, kLeastSaving))) return nullptr;

  weights = folded(graph, ops::slice(graph, weights, starts, Dims(kept.size(), 1), kept));
  Value* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  if (ops::is_eight_bit(node)) return ops::eight_bit_conv(graph, node.inputs[0], weights, window, ops::groups_of(node));
  return ops::conv(graph, node.inputs[0], weights, bias, window, ops::groups_of(node));
}

}  // namespace

bool trim_filters(Graph& graph) { return rewrite(graph, trimmed); }

}  // namespace eaves::passes
