// A shortcut's result would go to memory and back. Joined, only its narrower input is read again. A small sum stays as
// it is, since its two layers run side by side.
#include "passes/join_shortcuts.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "passes/layers.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

constexpr int64_t kFewestResults = 8 << 20;
/// Both parts of the joined input then start where a tensor-core kernel can read them.
constexpr int64_t kChannelMultiple = 8;

/// The convolution that makes a term, if it mixes single pixels, and nothing else reads its result.
const Node* mixer_of(const Graph& graph, const Value* term) {
  const Node* conv = passes::produced_by(term, ops::kConv);
  if (conv == nullptr || !passes::has_one_use(graph, term) || !passes::has_constant_weights(*conv) ||
      !is_float(conv->inputs[0]->dtype()) || conv->inputs[0]->dtype() != term->dtype())
    return nullptr;
  const bool is_aligned = known_divisor(conv->inputs[0]->shape()[1]) % kChannelMultiple == 0;
  return is_aligned && passes::mixes_single_pixels(*conv) ? conv : nullptr;
}

/// The pixels that it reads.
Value* pixels_of(Graph& graph, const Node& conv) {
  Value* input = conv.inputs[0];
  if (passes::is_pointwise(conv)) return input;
  Dims steps = ops::Window::of(conv).strides;
  steps.insert(steps.begin(), {1, 1});
  Shape shape = conv.output()->shape();
  shape[1] = input->shape()[1];
  return ops::slice(graph, input, Shape(steps.size()), steps, shape);
}

Value* joined_bias(Graph& graph, const Node& a, const Node& b) {
  if (a.inputs.size() < 3) return b.inputs.size() < 3 ? nullptr : b.inputs[2];
  if (b.inputs.size() < 3) return a.inputs[2];
  return passes::folded(graph, ops::map(graph, std::plus(), a.inputs[2], b.inputs[2]));
}

Value* join(Graph& graph, const Node& sum, const Bindings& sizes) {
  const DType dtype = sum.output()->dtype();
  if (!sum.is(ops::kElementwise) || sum.inputs.size() != 2 || !is_float(dtype) ||
      ops::function_of(sum) != Expr::argument(0, dtype) + Expr::argument(1, dtype))
    return nullptr;
  const Node* a = mixer_of(graph, sum.inputs[0]);
  const Node* b = mixer_of(graph, sum.inputs[1]);
  const Shape& shape = sum.output()->shape();
  if (a == nullptr || b == nullptr || a->output()->shape() != shape || b->output()->shape() != shape ||
      evaluate(product(shape), sizes) < kFewestResults ||
      !always(less_equal(a->inputs[0]->shape()[1] + b->inputs[0]->shape()[1], shape[1])))
    return nullptr;

  graph.set_origin(merged(merged(a->sources, b->sources), sum.sources));
  ops::Window window = ops::Window::of(*a);
  std::ranges::fill(window.strides, 1);
  return ops::conv(graph, ops::concat(graph, {pixels_of(graph, *a), pixels_of(graph, *b)}, 1),
                   passes::folded(graph, ops::concat(graph, {a->inputs[1], b->inputs[1]}, 1)),
                   joined_bias(graph, *a, *b), window, 1);
}

}  // namespace

void join_shortcuts(Graph& graph, const Bindings& sizes) {
  passes::rewrite(graph, [&](Graph& /*graph*/, const Node& node) {
    return node.outputs.size() == 1 ? join(graph, node, sizes) : nullptr;
  });
}

}  // namespace eaves
