#include <algorithm>

#include "base/elements.h"
#include "ops/movement.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

Value* to_slice(Graph& graph, const Node& node) {
  if (!node.is(ops::kGather) || !node.inputs[1]->constant) return nullptr;
  const int64_t axis = ops::axis_of(node);
  Shape sizes = node.inputs[0]->shape();
  const Expr extent = sizes[axis];
  const Dims indices = integers_of(*node.inputs[1]->constant);
  const auto is_inside = [&](int64_t index) { return -extent->range.min <= index && index < extent->range.min; };
  if (indices.empty() || !std::ranges::all_of(indices, is_inside)) return nullptr;

  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (step == 0 || (indices.front() < 0) != (indices.back() < 0)) return nullptr;
  for (size_t i = 1; i < indices.size(); ++i)
    if (indices[i] - indices[i - 1] != step) return nullptr;

  Shape starts(sizes.size());
  Dims steps(sizes.size(), 1);
  starts[axis] = indices[0] < 0 ? extent + indices[0] : indices[0];
  steps[axis] = step;
  sizes[axis] = indices.size();
  return ops::reshape(graph, ops::slice(graph, node.inputs[0], starts, steps, sizes), node.output()->shape());
}

}  // namespace

bool slice_gathers(Graph& graph) { return rewrite(graph, to_slice); }

}  // namespace eaves::passes
