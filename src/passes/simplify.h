#pragma once

#include "ir/graph.h"

namespace eaves {

/// Like optimize(), with only the rewrites that leave the layers as a person would write them. It is for exporting.
void simplify(Graph& graph);

}  // namespace eaves
