#include "backends/cuda/tactics/link.h"

#include "plan/fusion.h"

namespace eaves::cuda {

const Node* Link::sole_reader(const Site& site) const {
  const std::vector<Node*>& users = result().users;
  return users.size() == 1 && !site.graph->is_output(&result()) && site.is_open(users[0]) ? users[0] : nullptr;
}

bool Link::can_follow(const Node& first, const Site& site) const {
  const auto comes_of_first = [&](const Value* input) {
    return !match.covers(input->producer) && depends_on(*input, first, site);
  };
  return std::ranges::all_of(match.nodes, [&](const Node* node) {
    return node == layer.node || std::ranges::none_of(node->inputs, comes_of_first);
  });
}

Links links_from(const Layer& layer, const Site& site) {
  Links links;
  for (Match& match : with_epilogues({layer.node}, *layer.node, site)) links.push_back({layer, std::move(match)});
  return links;
}

Link activated(const Layer& layer, const Site& site) { return {layer, with_activation(*layer.node, site)}; }

Match match_of(const Links& links, const Site& site) {
  Nodes nodes;
  for (const Link& link : links) nodes.insert(nodes.end(), link.match.nodes.begin(), link.match.nodes.end());
  return Match::of(std::move(nodes), site);
}

std::optional<Layer> pointwise_half_layer(const Node* node, const Site& site) {
  if (!site.is_open(node) || !node->has(Trait::Contraction) || site.multiply.at(node) != Multiply::Fp16)
    return std::nullopt;
  const std::optional<Layer> layer = Layer::of(*node);
  return layer && layer->groups == 1 && layer->y.is_pointwise() && layer->x.is_pointwise() ? layer : std::nullopt;
}

}  // namespace eaves::cuda
