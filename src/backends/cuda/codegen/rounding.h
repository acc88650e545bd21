#pragma once

#include "ir/expr.h"

namespace eaves::cuda {

/// The number of a float or 8-bit type that is nearest to a float32.
Expr nearest(DType dtype, const Expr& real);

/// For an expression that quantises a float32 to 8 bits: a float32 whose nearest number of that type, ties to even, is
/// the same. The GPU rounds, saturates and packs in one instruction, so that leaves out what it makes needless.
std::optional<Expr> before_rounding(const Expr& quantised);

/// before_rounding(), or else the value itself as a float32.
Expr to_be_rounded(const Expr& quantised);

}  // namespace eaves::cuda
