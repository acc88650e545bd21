#pragma once

#include <unordered_set>

#include "eaves/scales.h"
#include "ir/graph.h"

namespace eaves::builder {

/// The values that the model's matrix products, rather than its formulas, may take beyond Float16. Where `scales` are
/// given, they have the last word.
std::unordered_set<const Value*> find_overflows(const Graph& graph, const Scales* scales);

}  // namespace eaves::builder
