#include "ops/reduce.h"
#include "ops/window.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

Value* to_reduction(Graph& graph, const Node& node) {
  if (!node.is(ops::kPool)) return nullptr;
  const ops::Window window = ops::Window::of(node);
  Dims axes;
  for (int64_t axis = 0; axis < std::ssize(window.size); ++axis) {
    const bool covers_all = node.inputs[0]->shape()[axis + 2] == window.size[axis] && window.pads_before[axis] == 0 &&
                            window.dilations[axis] == 1 && node.output()->shape()[axis + 2] == 1;
    if (!covers_all) return nullptr;
    axes.push_back(axis + 2);
  }
  const bool is_max = ops::Pooling::of(node).kind == ops::Pooling::Kind::Max;
  return ops::reduce(graph, node.inputs[0], is_max ? ops::Reduction::Max : ops::Reduction::Mean, axes);
}

}  // namespace

bool reduce_global_pools(Graph& graph) { return rewrite(graph, to_reduction); }

}  // namespace eaves::passes
