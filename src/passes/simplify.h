#pragma once

#include "passes/passes.h"

namespace eaves {

/// Like optimize(), with only the rewrites that leave the layers as a person would write them. It is for exporting.
void simplify(Graph& graph);

/// The part of optimize() that comes before quantisation is lowered.
void settle(Graph& graph, Rewrites rewrites);

}  // namespace eaves
