#pragma once

#include "ir/graph.h"

namespace eaves {

/// Turns each interpolation that enlarges several axes, at these sizes, into one along the inner axes and one along the
/// outermost, which then only blends whole lines. No bit changes. Regions are left alone.
void separate_resizes(Graph& graph, const Bindings& sizes);

}  // namespace eaves
