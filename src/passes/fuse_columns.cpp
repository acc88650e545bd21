#include <algorithm>

#include "ops/movement.h"
#include "passes/formula.h"
#include "passes/pass_list.h"

namespace eaves::passes {
namespace {

/// Each element computes all the columns and keeps one.
constexpr size_t kMostColumns = 4;
constexpr size_t kMostNodes = 96;

bool joins_columns(const Node& node) {
  if (!node.is(ops::kConcat) || node.inputs.size() > kMostColumns) return false;
  return std::ranges::all_of(node.inputs, [&](const Value* part) { return part->shape()[ops::axis_of(node)] == 1; });
}

/// `last`, and the arithmetic and rearranging before it that nothing else reads.
NodeSet feeding_only(const Graph& graph, const Node& last) {
  NodeSet web{&last};
  for (std::vector<const Node*> pending{&last}; !pending.empty() && web.size() < kMostNodes;) {
    const Node* user = pending.back();
    pending.pop_back();
    for (const Value* input : user->inputs) {
      const Node* node = input->producer;
      if (node != nullptr && (node->has(Trait::Elementwise) || node->has(Trait::View) || joins_columns(*node)) &&
          node->primitive->element != nullptr && !graph.is_output(input) &&
          std::ranges::all_of(input->users, [&](const Node* other) { return web.contains(other); }) &&
          web.insert(node).second)
        pending.push_back(node);
    }
  }
  return web;
}

}  // namespace

bool fuse_columns(Graph& graph) {
  if (!is_detector(graph)) return false;
  const std::vector<Node*> nodes = graph.nodes();
  NodeSet taken;
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& last = *nodes[position];
    if (!joins_columns(last) || taken.contains(&last)) continue;
    const NodeSet web = feeding_only(graph, last);
    if (std::ranges::count_if(web, [](const Node* node) { return node->has(Trait::Elementwise); }) < 2) continue;
    if (Value* fused = as_one_formula(graph, *last.output(), web)) {
      graph.replace(last.output(), fused);
      taken.insert(web.begin(), web.end());
    }
  }
  graph.set_origin({});
  graph.tidy();
  return !taken.empty();
}

}  // namespace eaves::passes
