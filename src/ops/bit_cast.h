#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kBitCast;

/// The same bits as elements of another type of equal width.
Value* bit_cast(Graph& graph, Value* input, DType dtype);

}  // namespace eaves::ops
