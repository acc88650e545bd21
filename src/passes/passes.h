#pragma once

#include "ir/graph.h"

namespace eaves {

enum class Rewrites {
  All,
  KeepingNodesApart,  ///< For the baseline: not those that make one node of several that each do work.
};

/// Runs the rewrites that hold for any device, in regions too, and leaves the graph tidy.
void optimize(Graph& graph, Rewrites rewrites = Rewrites::All);

}  // namespace eaves
