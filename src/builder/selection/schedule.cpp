#include "builder/selection/schedule.h"

#include <algorithm>
#include <queue>

namespace eaves::builder {
namespace {

/// A match, or a node that is in none. Its number is the place of its last node.
struct Unit {
  int match = -1;
  std::vector<int> producers;
  std::vector<int> users;
  int waiting = 0;
};

/// Each unit that still waits does so for another that waits, so following them leads into a ring.
std::vector<int> matches_on_a_cycle(const std::vector<Unit>& units) {
  const auto waits = [&](int unit) { return units[unit].waiting > 0; };
  const auto awaited = [&](int unit) { return *std::ranges::find_if(units[unit].producers, waits); };
  const auto first = std::ranges::find_if(units, [](const Unit& unit) { return unit.waiting > 0; });
  if (first == units.end()) return {};

  int start = static_cast<int>(first - units.begin());
  for (size_t moves = 0; moves < units.size(); ++moves) start = awaited(start);
  std::vector<int> matches;
  int unit = start;
  do {
    if (units[unit].match >= 0) matches.push_back(units[unit].match);
    unit = awaited(unit);
  } while (unit != start);
  return matches;
}

}  // namespace

Schedule schedule(const Graph& graph, std::span<const Match* const> matches) {
  const std::vector<Node*> nodes = graph.nodes();
  std::unordered_map<const Node*, int> unit_of;
  for (int place = 0; place < std::ssize(nodes); ++place) unit_of[nodes[place]] = place;
  std::vector<Unit> units(nodes.size());
  for (int match = 0; match < std::ssize(matches); ++match) {
    const int unit = unit_of.at(matches[match]->nodes.back());
    units[unit].match = match;
    for (const Node* node : matches[match]->nodes) unit_of[node] = unit;
  }
  for (const Node* node : nodes) {
    const int user = unit_of.at(node);
    for (const Value* input : node->inputs) {
      if (input->producer == nullptr || unit_of.at(input->producer) == user) continue;
      units[user].producers.push_back(unit_of.at(input->producer));
      units[unit_of.at(input->producer)].users.push_back(user);
      ++units[user].waiting;
    }
  }

  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int unit = 0; unit < std::ssize(units); ++unit)
    if (unit_of.at(nodes[unit]) == unit && units[unit].waiting == 0) ready.push(unit);
  Schedule result;
  while (!ready.empty()) {
    const int unit = ready.top();
    ready.pop();
    result.order.push_back(nodes[unit]);
    for (const int user : units[unit].users)
      if (--units[user].waiting == 0) ready.push(user);
  }
  result.cycle = matches_on_a_cycle(units);
  return result;
}

}  // namespace eaves::builder
