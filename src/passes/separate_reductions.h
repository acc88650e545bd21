#pragma once

#include "ir/graph.h"

namespace eaves {

/// Turns each reduction of several axes that has few results of many terms, at these sizes, into one along the inner
/// axes and one along the outer. Regions are left alone.
void separate_reductions(Graph& graph, const Bindings& sizes);

}  // namespace eaves
