#pragma once

#include "plan/plan.h"

namespace eaves::builder {

/// What the graph's own nodes take on trust about their sizes, each once: their assumptions, and that none is negative.
std::vector<SizeCondition> conditions_of(const Graph& graph);

}  // namespace eaves::builder
