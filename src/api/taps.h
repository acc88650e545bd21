// Reaching the values inside a lowered graph.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace eaves::api {

using ValueSet = std::unordered_set<const Value*>;

/// The inputs of a tidy graph, and all that follows from their elements.
ValueSet computed_from_inputs(const Graph& graph);

/// Adds a value, and all that it is computed from.
void add_with_ancestors(const Value* value, ValueSet& values);

/// A copy of a tidy graph whose outputs are `taps`, each named by its position.
Graph tapped(const Graph& graph, std::span<const Value* const> taps);

}  // namespace eaves::api
