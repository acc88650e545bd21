// Elementwise functions of float32, at the speed of memory. Folding a network's weights is mostly this.
#pragma once

#include "ir/expr.h"

namespace eaves::ops {

/// Whether a function consists only of float32 Arguments, constants and arithmetic.
bool is_float_map(const Expr& function);

/// Applies such a function to operands broadcast to `shape`. The result is the interpreter's, bit for bit.
Tensor map_floats(const Expr& function, std::span<const Tensor> inputs, const Dims& shape);

}  // namespace eaves::ops
