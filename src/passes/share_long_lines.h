#pragma once

#include "ir/graph.h"

namespace eaves {

/// Rewrites each argmax and running sum that has few lines of many elements, at these sizes, so that many threads
/// share a line. That suits only GPUs. Regions are left alone.
void share_long_lines(Graph& graph, const Bindings& sizes);

}  // namespace eaves
