#include <algorithm>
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

/// Whether the kernel of a contraction could compute the value's only user too.
bool ends_a_contraction(const Graph& graph, Value* value) {
  chain_above(graph, value, is_activation);
  return value->producer != nullptr && value->producer->has(Trait::Contraction) && has_one_use(graph, value);
}

Value* hoist_above_views(Graph& graph, const Node& node) {
  Value* source = node.inputs[0];
  const std::vector<const Node*> views = chain_above(graph, source, rearranges);
  if (views.empty() || !ends_a_contraction(graph, source)) return nullptr;

  Value* result = with_inputs(graph, node, {source});
  for (const Node* view : std::views::reverse(views)) {
    graph.set_origin(view->sources);
    result = with_inputs(graph, *view, {result});
  }
  return result;
}

/// For a residual or a bias behind a product of flattened rows. The other operands are reshaped instead.
Value* hoist_above_reshape(Graph& graph, const Node& node) {
  if (std::ranges::any_of(node.inputs, [&](Value* input) { return ends_a_contraction(graph, input); })) return nullptr;
  const Shape& shape = node.output()->shape();
  const auto leader = std::ranges::find_if(node.inputs, [&](const Value* input) {
    const Node* reshape = produced_by(input, ops::kReshape);
    return reshape != nullptr && is_proven(*reshape) && input->shape() == shape && has_one_use(graph, input) &&
           ends_a_contraction(graph, reshape->inputs[0]);
  });
  if (leader == node.inputs.end() || shape.empty()) return nullptr;

  Value* sums = (*leader)->producer->inputs[0];
  std::vector<Value*> operands;
  for (Value* input : node.inputs) {
    if (input->shape() == shape)
      operands.push_back(input == *leader ? sums : ops::reshape(graph, input, sums->shape()));
    else if (input->shape() == Shape{shape.back()} && shape.back() == sums->shape().back())
      operands.push_back(input);
    else
      return nullptr;
  }
  Value* result = with_inputs(graph, node, operands);
  graph.set_origin((*leader)->producer->sources);
  return ops::reshape(graph, result, shape);
}

Value* hoist(Graph& graph, const Node& node) {
  if (is_activation(node)) return hoist_above_views(graph, node);
  return node.has(Trait::Elementwise) ? hoist_above_reshape(graph, node) : nullptr;
}

}  // namespace

bool hoist_activations(Graph& graph) { return rewrite(graph, hoist); }

}  // namespace eaves::passes
