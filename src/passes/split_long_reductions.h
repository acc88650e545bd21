#pragma once

#include "ir/graph.h"

namespace eaves {

/// Turns each reduction that has few results of very many terms, at these sizes, into two. That suits only GPUs, and
/// must follow all other passes, which would merge the formulas that it copies. Regions are left alone.
void split_long_reductions(Graph& graph, const Bindings& sizes);

}  // namespace eaves
