#pragma once

#include "ir/graph.h"

namespace eaves {

/// Runs the rewrites that hold for any device, in regions too, and leaves the graph tidy.
void optimize(Graph& graph);

}  // namespace eaves
