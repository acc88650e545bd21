// The canonical form of Int64 arithmetic: a sum of products in a fixed order, with its constant last.
#pragma once

#include "ir/expr.h"

namespace eaves {

/// `a op b` on Int64 operands in canonical form, or nothing if it stays as it is.
std::optional<Expr> simplify_index(Op op, const Expr& a, const Expr& b);

}  // namespace eaves
