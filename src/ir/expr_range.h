#pragma once

#include "ir/expr.h"

namespace eaves {

/// The range of a node, from those of its operands. Arithmetic on sizes is taken not to overflow; on data it may.
Interval derive_range(const ExprNode& node);

}  // namespace eaves
