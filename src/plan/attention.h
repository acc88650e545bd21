#pragma once

#include "plan/fusion.h"

namespace eaves {

/// Two products with a softmax over the last axis between them, however an exporter spelled it:
///
///     products = queries · keys                 [batches, rows, columns], summed over `depth`
///     logits   = any elementwise function of the products, such as a scale, a mask or a cap
///     weights  = exp(logits - their maximum) / the sum of those powers
///     result   = weights · values               [batches, rows, width]
///
/// Reshapes that keep the last axis may come anywhere in between. The weights may also pass a selection that gives
/// zeros for a whole row, which is how exporters deal with a query that may attend to no key.
struct Attention {
  const Node* scoring = nullptr;  ///< The first product.
  const Value* logits = nullptr;
  const Node* powers = nullptr;
  const Node* total = nullptr;
  const Node* mixing = nullptr;  ///< The second product, whose first operand is the weights.
  /// All of them, with any reshapes that need no step. Only the last one's result is read outside.
  Nodes nodes;
  Expr batches, rows, columns;
  int64_t depth = 0, width = 0;

  static std::optional<Attention> starting_at(const Node& node, const Site& site);

  const Value& queries() const { return *scoring->inputs[0]; }
  const Value& keys() const { return *scoring->inputs[1]; }
  const Value& values() const { return *mixing->inputs[1]; }
  const Value& weights() const { return *mixing->inputs[0]; }

  Index query_index(const Expr& batch, const Expr& row, const Expr& deep) const;
  Index key_index(const Expr& batch, const Expr& column, const Expr& deep) const;
  Index value_index(const Expr& batch, const Expr& column, const Expr& across) const;
  /// Where a place in a row lies in the products, the logits, the weights or the result.
  Index index_in(const Value& value, const Expr& batch, const Expr& row, const Expr& place) const;
};

}  // namespace eaves
