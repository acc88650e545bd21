// Turning several nodes into one formula, for passes that fuse what a back end's tactics would not.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace eaves::passes {

using NodeSet = std::unordered_set<const Node*>;

/// Such passes serve the small and intricate arithmetic around a suppression.
bool is_detector(const Graph& graph);

/// One node that computes `result`, and in passing whatever it needs of the nodes in `inlined`. Null if that takes too
/// long a formula.
Value* as_one_formula(Graph& graph, const Value& result, const NodeSet& inlined);

}  // namespace eaves::passes
