#pragma once

#include "ir/shape.h"

namespace eaves::cuda {

/// An expression taken apart at its one reduction, so that a kernel can share the terms out among threads.
struct LoopNest {
  Op combiner = Op::Add;
  Index variables;  ///< Outermost first.
  Shape extents;
  Expr term;
  Expr rest;  ///< The whole, with Argument 0 in place of the reduction.

  /// Nothing if there is no reduction, or more than one nest of them.
  static std::optional<LoopNest> of(const Expr& expr);

  Expr count() const { return product(extents); }
  /// Sets the variables to their values at one position of the nest.
  Substitution at(const Expr& position) const;
};

/// Whether an expression loads from adjacent places as an index variable counts up.
bool walks_memory(const Expr& expr, const Expr& variable);

}  // namespace eaves::cuda
