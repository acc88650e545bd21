// Filtering by masks instead of by moving rows.
#pragma once

#include "ir/graph.h"

namespace eaves::builder {

/// Detectors filter, suppress, join and sort rows, and in the end pad them to a fixed number. This gives a graph with
/// the same results in which every tensor has a fixed shape: rows stay where they are, and a mask says which of them
/// exist. Only sorting closes the gaps. Nothing, unless that does away with all the graph's counts.
std::optional<Graph> mask_instead_of_counting(const Graph& graph);

}  // namespace eaves::builder
