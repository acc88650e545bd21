#pragma once

#include "ir/graph.h"

namespace eaves {

/// The operations of the model that a graph was lowered from, as papers count them: those of convolutions, matrix
/// products and recurrences, a multiply-add being 2. A loop's body counts once, and a size that `sizes` lacks as 1.
double source_flops(const Graph& lowered, const Bindings& sizes);

/// The value of a count, in which a size that `sizes` lacks is 1.
double count_at(const Expr& count, const Bindings& sizes);

}  // namespace eaves
