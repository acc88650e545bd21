#include "ir/simplify_polynomial.h"

#include <algorithm>
#include <numeric>

#include "ir/scalar.h"

namespace eaves {
namespace {

int64_t wrapping(Op op, int64_t a, int64_t b) { return apply_integer(op, DType::Int64, a, b); }

bool by_hash(const Expr& a, const Expr& b) { return a->hash < b->hash; }

/// Puts the constant term last.
bool precedes(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return a.size() != b.size() ? a.size() > b.size() : std::ranges::lexicographical_compare(a, b, by_hash);
}

Expr raw(Op op, const Expr& a, const Expr& b) { return Expr::verbatim({.op = op, .operands = {a, b}}); }

/// A product of data stays one factor, so that repeated squaring does not grow exponentially.
void collect_factors(const Expr& expr, Polynomial::Term& term) {
  if (expr.is_constant()) {
    term.coefficient = wrapping(Op::Mul, term.coefficient, expr->integer);
  } else if (expr.op() == Op::Mul && (!expr->reads_data || expr.operand(1).is_constant())) {
    for (const Expr& operand : expr->operands) collect_factors(operand, term);
  } else {
    term.factors.insert(std::ranges::upper_bound(term.factors, expr, by_hash), expr);
  }
}

void collect_terms(const Expr& expr, Polynomial& sum) {
  if (expr.op() == Op::Add) {
    for (const Expr& operand : expr->operands) collect_terms(operand, sum);
    return;
  }
  Polynomial::Term term{{}, 1};
  collect_factors(expr, term);
  sum.add(term);
}

Expr expr_of(const Polynomial::Term& term) {
  if (term.factors.empty()) return term.coefficient;
  Expr product = term.factors.front();
  for (size_t i = 1; i < term.factors.size(); ++i) product = raw(Op::Mul, product, term.factors[i]);
  return term.coefficient == 1 ? product : raw(Op::Mul, product, term.coefficient);
}

}  // namespace

std::optional<Polynomial::Term> Polynomial::Term::divided_by(const Term& divisor) const {
  if (wrapping(Op::Rem, coefficient, divisor.coefficient) != 0) return std::nullopt;
  Term quotient{factors, wrapping(Op::Div, coefficient, divisor.coefficient)};
  for (const Expr& factor : divisor.factors) {
    const auto found = std::ranges::find(quotient.factors, factor);
    if (found == quotient.factors.end()) return std::nullopt;
    quotient.factors.erase(found);
  }
  return quotient;
}

Polynomial Polynomial::of(const Expr& expr) {
  Polynomial sum;
  collect_terms(expr, sum);
  return sum;
}

Expr Polynomial::to_expr() const {
  if (terms.empty()) return 0;
  Expr sum = expr_of(terms.front());
  for (size_t i = 1; i < terms.size(); ++i) sum = raw(Op::Add, sum, expr_of(terms[i]));
  return sum;
}

void Polynomial::add(const Term& term) {
  auto place = std::ranges::lower_bound(terms, term.factors, precedes, &Term::factors);
  if (place != terms.end() && place->factors == term.factors) {
    place->coefficient = wrapping(Op::Add, place->coefficient, term.coefficient);
  } else {
    place = terms.insert(place, term);
  }
  if (place->coefficient == 0) terms.erase(place);
}

void Polynomial::add(const Polynomial& other, int64_t scale) {
  for (const Term& term : other.terms) add({term.factors, wrapping(Op::Mul, term.coefficient, scale)});
}

Polynomial Polynomial::times(const Polynomial& other) const {
  Polynomial product;
  for (const Term& a : terms) {
    for (const Term& b : other.terms) {
      Term term{{}, wrapping(Op::Mul, a.coefficient, b.coefficient)};
      std::ranges::merge(a.factors, b.factors, std::back_inserter(term.factors), by_hash);
      product.add(term);
    }
  }
  return product;
}

int64_t Polynomial::coefficient_of(const std::vector<Expr>& factors) const {
  const auto found = std::ranges::find(terms, factors, &Term::factors);
  return found == terms.end() ? 0 : found->coefficient;
}

int64_t Polynomial::content() const {
  int64_t divisor = 0;
  for (const Term& term : terms) {
    if (term.coefficient == std::numeric_limits<int64_t>::min()) return 1;  // It has no absolute value.
    divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

}  // namespace eaves
