#pragma once

#include "ir/graph.h"

namespace eaves {

/// Turns each depthwise convolution with several filters for a channel into one with a single filter, on an input whose
/// channels are repeated. A processor's vectors then run along all channels, and not along a group's few. Regions are
/// left alone.
void repeat_channels(Graph& graph);

}  // namespace eaves
