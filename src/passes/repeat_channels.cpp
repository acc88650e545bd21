#include "passes/repeat_channels.h"

#include "ops/indexed.h"
#include "ops/resize.h"
#include "ops/window.h"
#include "passes/rewrite.h"

namespace eaves {
namespace {

/// More filters than this fill enough of a vector by themselves.
constexpr int64_t kMostFilters = 8;

Value* with_one_filter_each(Graph& graph, const Node& node) {
  if (!node.is(ops::kConv) || node.output()->dtype() != DType::Float32 || node.output()->rank() > 4) return nullptr;
  Value* input = node.inputs[0];
  Value* weights = node.inputs[1];
  const int64_t groups = ops::groups_of(node);
  if (!weights->constant || weights->shape()[1] != 1 || groups <= kMostFilters) return nullptr;
  const int64_t channels = weights->shape()[0].value();
  const int64_t filters = channels / groups;
  if (filters < 2 || filters > kMostFilters) return nullptr;

  const Expr index = Expr::argument(0, DType::Int64);
  Value* repeated =
      ops::resize(graph, input,
                  {.shape = ops::with_axis(input->shape(), 1, channels),
                   .coordinates = ops::with_axis(Index(input->rank(), index), 1, floor_div(index, filters))});
  Value* bias = node.inputs.size() > 2 ? node.inputs[2] : nullptr;
  return ops::conv(graph, repeated, weights, bias, ops::Window::of(node), channels);
}

}  // namespace

void repeat_channels(Graph& graph) { passes::rewrite(graph, with_one_filter_each); }

}  // namespace eaves
