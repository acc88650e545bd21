#include <algorithm>
#include <unordered_set>

#include "ops/compose.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/selection.h"
#include "passes/pass_list.h"
#include "passes/rewrite.h"

namespace eaves::passes {
namespace {

using Nodes = std::unordered_set<const Node*>;

/// Each element computes all the columns and keeps one, and may reach a node by several ways.
constexpr size_t kMostColumns = 4;
constexpr size_t kMostNodes = 96;
constexpr int kMostVisits = 1024;

bool joins_columns(const Node& node) {
  if (!node.is(ops::kConcat) || node.inputs.size() > kMostColumns) return false;
  return std::ranges::all_of(node.inputs, [&](const Value* part) { return part->shape()[ops::axis_of(node)] == 1; });
}

/// `last`, and the arithmetic and rearranging before it that nothing else reads.
Nodes feeding_only(const Graph& graph, const Node& last) {
  Nodes web{&last};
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

/// Null if the formula grows too large.
Value* as_one_formula(Graph& graph, const Value& result, const Nodes& web) {
  int visits = 0;
  Value* fused = ops::indexed(graph, result.shape(), [&](ops::Reader& at, const Index& i) {
    const auto boundary = [&](const Value& value, const Index& index, const Expr& guard) -> std::optional<Expr> {
      if (web.contains(value.producer) && ++visits < kMostVisits) return std::nullopt;
      return at(const_cast<Value*>(&value), index, guard);  // NOLINT(*-const-cast): the graph is ours to change.
    };
    // Unlike the formula's own indices these have ranges, which tell the columns apart.
    const Index variables = index_variables("%c", result.shape());
    Substitution arguments;
    for (size_t axis = 0; axis < i.size(); ++axis)
      if (!variables[axis].is_constant()) arguments[variables[axis]->name] = i[axis];
    return substitute(ops::compose(result, variables, boundary), arguments);
  });
  return visits < kMostVisits ? fused : nullptr;
}

}  // namespace

bool fuse_columns(Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  if (std::ranges::none_of(nodes, [](const Node* node) { return node->is(ops::kSuppressOverlaps); })) return false;
  Nodes taken;
  for (size_t position = nodes.size(); position-- > 0;) {
    const Node& last = *nodes[position];
    if (!joins_columns(last) || taken.contains(&last)) continue;
    const Nodes web = feeding_only(graph, last);
    if (std::ranges::count_if(web, [](const Node* node) { return node->has(Trait::Elementwise); }) < 2) continue;
    Sources sources;
    for (const Node* node : nodes)
      if (web.contains(node)) sources = merged(std::move(sources), node->sources);
    graph.set_origin(std::move(sources));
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
