#include <algorithm>

#include "plan/backend.h"

namespace eaves {

namespace {

/// A view that needs no step comes straight after the node that it looks at.
std::pair<int, int> place_of(const Node* node, const Site& site) {
  int views = 0;
  for (; !site.is_open(node); ++views) node = node->inputs[0]->producer;
  return {site.open_nodes.at(node), views};
}

}  // namespace

Match Match::of(std::vector<const Node*> nodes, const Site& site) {
  std::ranges::sort(nodes, {}, [&](const Node* node) { return place_of(node, site); });
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());

  Match match{.nodes = std::move(nodes)};
  const auto is_outside = [&](const Node* node) { return !match.covers(node); };
  for (const Node* node : match.nodes) {
    for (const Value* input : node->inputs)
      if (is_outside(input->producer) && std::ranges::find(match.inputs, input) == match.inputs.end())
        match.inputs.push_back(input);
    for (const Value* output : node->outputs)
      if (std::ranges::any_of(output->users, is_outside) || site.graph->is_output(output))
        match.outputs.push_back(output);
  }
  return match;
}

bool Match::covers(const Node* node) const { return std::ranges::find(nodes, node) != nodes.end(); }

}  // namespace eaves
