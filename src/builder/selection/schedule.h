#pragma once

#include "plan/backend.h"

namespace eaves::builder {

struct Schedule {
  /// The last node of each match and all nodes of none, producers first, and otherwise as in the graph.
  std::vector<const Node*> order;
  /// Matches that wait for each other in a ring, if there are any. Then the order is incomplete.
  std::vector<int> cycle;
};

/// Orders a graph in which each of some disjoint matches acts as one node.
Schedule schedule(const Graph& graph, std::span<const Match* const> matches);

}  // namespace eaves::builder
