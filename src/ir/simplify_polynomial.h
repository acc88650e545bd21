#pragma once

#include "ir/expr.h"

namespace eaves {

/// An Int64 expression taken apart into a sum of products. Coefficients wrap, as the arithmetic does.
struct Polynomial {
  struct Term {
    std::vector<Expr> factors;  ///< Ordered by hash; none for the constant term.
    int64_t coefficient;

    /// The quotient, if this is a multiple of `divisor`.
    std::optional<Term> divided_by(const Term& divisor) const;
  };

  std::vector<Term> terms;  ///< In canonical order, with distinct factors and no zero coefficient.

  static Polynomial of(const Expr& expr);
  Expr to_expr() const;

  void add(const Term& term);
  void add(const Polynomial& other, int64_t scale = 1);
  Polynomial times(const Polynomial& other) const;

  int64_t coefficient_of(const std::vector<Expr>& factors) const;
  int64_t constant() const { return coefficient_of({}); }
  /// The greatest common divisor of the coefficients.
  int64_t content() const;
};

}  // namespace eaves
