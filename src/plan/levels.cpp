#include "plan/levels.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace eaves {
namespace {

/// `order` lists each node after all those that `for_each_neighbour` visits for it.
template <class Order, class ForEachNeighbour>
void add_levels(const Order& order, const ForEachNeighbour& for_each_neighbour, const Site& site,
                std::vector<Nodes>& levels) {
  std::unordered_map<const Node*, int> depths;
  std::map<int, Nodes> by_depth;
  for (const Node* node : order) {
    int depth = 0;
    for_each_neighbour(*node, [&](const Node* neighbour) { depth = std::max(depth, depths[neighbour]); });
    depths[node] = depth + (node->has(Trait::Reduction) || node->has(Trait::Contraction) ? 1 : 0);
    if (node->has(Trait::Contraction) && site.is_open(node)) by_depth[depth].push_back(node);
  }
  for (auto& [depth, level] : by_depth) {
    std::ranges::sort(level, {}, [&](const Node* node) { return site.open_nodes.at(node); });
    if (level.size() > 1) levels.push_back(std::move(level));
  }
}

}  // namespace

std::vector<Nodes> levels_of_contractions(const Site& site) {
  const auto for_each_producer = [](const Node& node, const auto& visit) {
    for (const Value* input : node.inputs) visit(input->producer);
  };
  const auto for_each_user = [](const Node& node, const auto& visit) {
    for (const Value* output : node.outputs) std::ranges::for_each(output->users, visit);
  };
  const std::vector<Node*> nodes = site.graph->nodes();
  std::vector<Nodes> levels;
  add_levels(nodes, for_each_producer, site, levels);
  add_levels(std::views::reverse(nodes), for_each_user, site, levels);
  return levels;
}

bool falls_apart(const Match& match) {
  if (match.outputs.size() < 2) return false;
  std::unordered_set<const Value*> reached;
  Nodes rest = match.nodes;
  const auto joins = [&](const Node* node) {
    const auto is_reached = [&](const Value* value) { return reached.contains(value); };
    if (!reached.empty() && std::ranges::none_of(node->inputs, is_reached) &&
        std::ranges::none_of(node->outputs, is_reached))
      return false;
    for (const Value* input : node->inputs)
      if (!input->constant) reached.insert(input);
    reached.insert(node->outputs.begin(), node->outputs.end());
    return true;
  };
  while (std::erase_if(rest, joins) > 0) {
  }
  return !rest.empty();
}

}  // namespace eaves
