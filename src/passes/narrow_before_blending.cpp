// An average pool or a resizing blends pixels and treats all channels alike. A 1x1 convolution blends channels and
// treats all pixels alike. Both are linear, so they commute, but for the bias.
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "passes/layers.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool blends_pixels(const Node& node) {
  if (node.is(ops::kPool)) return ops::Pooling::of(node).kind == ops::Pooling::Kind::Average;
  return node.is(ops::kResize) && node.inputs[0]->shape()[1] == node.output()->shape()[1] &&
         ops::Resizing::of(node).coordinates[1] == Expr::argument(0, DType::Int64);
}

Expr pixels_of(const Value& image) { return image.shape()[0] * product(std::span(image.shape()).subspan(2)); }

Value* blended_like(Graph& graph, const Node& blend, Value* image) {
  if (blend.is(ops::kPool)) return with_inputs(graph, blend, {image});
  ops::Resizing resizing = ops::Resizing::of(blend);
  resizing.shape[1] = image->shape()[1];
  return ops::resize(graph, image, resizing);
}

Value* swap(Graph& graph, const Node& node) {
  if (!node.is(ops::kConv) || node.inputs[0]->dtype() != DType::Float32) return nullptr;
  const Node* blend = node.inputs[0]->producer;
  if (blend == nullptr || !blends_pixels(*blend) || !has_one_use(graph, blend->output()) || !is_pointwise(node) ||
      !has_constant_weights(node))
    return nullptr;
  const Expr channels = node.output()->shape()[1];
  if (!always(less(channels, blend->output()->shape()[1])) ||
      !always(less_equal(pixels_of(*blend->inputs[0]), pixels_of(*blend->output()))))
    return nullptr;

  Value* narrowed = with_inputs(graph, node, {blend->inputs[0], node.inputs[1]});
  absorb(graph, *blend, node);
  Value* blended = blended_like(graph, *blend, narrowed);
  if (node.inputs.size() < 3) return blended;
  Shape along_channels(blended->rank() - 1, 1);
  along_channels[0] = channels;
  return ops::map(graph, std::plus(), blended, ops::reshape(graph, node.inputs[2], along_channels));
}

}  // namespace

bool narrow_before_blending(Graph& graph) { return rewrite(graph, swap); }

}  // namespace eaves::passes
