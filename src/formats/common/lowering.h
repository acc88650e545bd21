// The first and the last step of lowering a model of any format.
#pragma once

#include "ir/graph.h"
#include "model/model.h"

namespace eaves::formats {

/// The shape of an input of known rank. Each free size becomes a symbol, with its own name or else "INPUT[axis]".
Shape declared_shape(const model::Declaration& input);

/// Adds the operations of each convolution, product and recurrence to its source's, for source_flops(). Work on
/// constants alone is done once, and does not count.
void count_flops(const Graph& graph);

}  // namespace eaves::formats
