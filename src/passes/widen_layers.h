#pragma once

#include "ir/graph.h"

namespace eaves {

/// Makes each convolution, matrix product and pool of 16-bit floats one of float32 between casts. They sum in float32
/// and round once either way, but a processor's fast kernels take only that type. Regions are left alone.
void widen_layers(Graph& graph);

}  // namespace eaves
