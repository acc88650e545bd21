#include "plan/rearranging.h"

#include <algorithm>

namespace eaves {
namespace {

/// Each reshape lengthens the index arithmetic, and each value that is read in two ways doubles it.
constexpr size_t kMostNodes = 24;
constexpr size_t kMostPaths = 4;

bool is_view(const Node* node, const Site& site) {
  return node != nullptr && node->has(Trait::View) && !site.is_open(node) && !node->inputs[0]->constant &&
         site.view(node->inputs[0]).buffer == site.view(node->output()).buffer;
}

/// A node that can join a group, with the views between them.
struct Way {
  const Node* producer = nullptr;
  Nodes views;
  size_t paths = 0;

  /// Returns false if anything but the group reads the value, or a view of it.
  bool follow(const Value& value, const Nodes& group, const Site& site) {
    if (site.graph->is_output(&value)) return false;
    return std::ranges::all_of(value.users, [&](const Node* user) {
      if (holds(group, user)) return ++paths > 0;
      return is_view(user, site) && follow(*views.emplace_back(user)->output(), group, site);
    });
  }
};

/// The way to the latest producer that has no more than `most_paths` into the group.
std::optional<Way> next_way(const Nodes& group, size_t most_paths, const Site& site) {
  std::optional<Way> latest;
  for (const Node* node : group) {
    for (const Value* input : node->inputs) {
      while (is_view(input->producer, site)) input = input->producer->inputs[0];
      Way way{input->producer};
      if (!site.is_open(way.producer) || holds(group, way.producer) || way.producer->primitive->element == nullptr ||
          way.producer->has(Trait::Reduction) || !way.follow(*input, group, site) || way.paths > most_paths)
        continue;
      if (!latest || site.open_nodes.at(way.producer) > site.open_nodes.at(latest->producer)) latest = std::move(way);
    }
  }
  return latest;
}

}  // namespace

std::vector<Nodes> prologues_through_views(Nodes nodes, const Site& site) {
  std::vector<Nodes> groups;
  size_t most_paths = kMostPaths;
  while (const std::optional<Way> way = next_way(nodes, most_paths, site)) {
    nodes.insert(nodes.end(), way->views.begin(), way->views.end());
    nodes.push_back(way->producer);
    if (nodes.size() > kMostNodes) break;
    most_paths /= way->paths;
    groups.push_back(nodes);
  }
  return groups;
}

}  // namespace eaves
