#include <ranges>

#include "ops/movement.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

bool is_activation(const Node& node) {
  return node.has(Trait::Elementwise) && node.inputs.size() == 1 && is_float(node.inputs[0]->dtype()) &&
         node.output()->type == node.inputs[0]->type;
}

/// Broadcasts are for simplify_elementwise.
bool rearranges(const Node& node) { return node.has(Trait::View) && !node.is(ops::kBroadcast); }

/// Walks up from `value` while its producer is of some kind, and nothing else reads it.
std::vector<const Node*> chain_above(const Graph& graph, Value*& value, bool (*is_link)(const Node&)) {
  std::vector<const Node*> chain;
  for (; value->producer != nullptr && is_link(*value->producer) && has_one_use(graph, value);
       value = value->producer->inputs[0])
    chain.push_back(value->producer);
  return chain;
}

Value* hoist(Graph& graph, const Node& node) {
  if (!is_activation(node)) return nullptr;
  Value* source = node.inputs[0];
  const std::vector<const Node*> views = chain_above(graph, source, rearranges);
  Value* sums = source;
  chain_above(graph, sums, is_activation);
  if (views.empty() || sums->producer == nullptr || !sums->producer->has(Trait::Contraction) ||
      !has_one_use(graph, sums))
    return nullptr;

  Value* result = with_inputs(graph, node, {source});
  for (const Node* view : std::views::reverse(views)) {
    graph.set_origin(view->sources);
    result = with_inputs(graph, *view, {result});
  }
  return result;
}

}  // namespace

bool hoist_activations(Graph& graph) { return rewrite(graph, hoist); }

}  // namespace eaves::passes
