#pragma once

#include "ir/graph.h"

namespace eaves {

/// Turns the sum of two 1x1 convolutions, such as a residual block's last and its projecting shortcut, into one
/// convolution of both their inputs, where the sum is too large for a GPU's cache at these sizes.
void join_shortcuts(Graph& graph, const Bindings& sizes);

}  // namespace eaves
