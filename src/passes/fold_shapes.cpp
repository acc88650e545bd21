#include <algorithm>

#include "ops/compose.h"
#include "ops/elementwise.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool is_known(const Value* value) { return value->constant || produced_by(value, ops::kSizes) != nullptr; }

/// A result without symbols becomes a constant in the next round.
Value* fold(Graph& graph, const Node& node) {
  if (node.is(ops::kSizes) || is_constant(node) || !std::ranges::all_of(node.inputs, is_known)) return nullptr;
  const Value& result = *node.output();
  const auto dims = static_dims(result.shape());
  const auto elements = ops::known_elements(result);
  if (!dims || !elements) return nullptr;
  Sources sources;
  for (const Value* input : node.inputs)
    if (!input->constant) sources = merged(std::move(sources), input->producer->sources);
  graph.set_origin(merged(std::move(sources), node.sources));
  return ops::sizes(graph, result.dtype(), *dims, *elements);
}

}  // namespace

bool fold_shapes(Graph& graph) { return rewrite(graph, fold); }

}  // namespace eaves::passes
