#include "ir/simplify_index.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "ir/simplify_polynomial.h"

namespace eaves {
namespace {

using Term = Polynomial::Term;

/// Products of sums with more terms than this are not multiplied out.
constexpr size_t kMaxTerms = 32;

/// Rules beyond those of a ring hold only without overflow. Sizes never overflow, but data may, and so may the huge
/// constants by which models say "to the end".
bool is_tame(const Expr& expr) {
  constexpr int64_t kLimit = int64_t{1} << 48;
  if (expr->range.within(-kLimit, kLimit)) return true;
  return !expr->reads_data && std::ranges::all_of(Polynomial::of(expr).terms, [](const Term& term) {
    return -kLimit <= term.coefficient && term.coefficient <= kLimit;
  });
}

Expr raw(Op op, const Expr& a, const Expr& b) { return Expr::verbatim({.op = op, .operands = {a, b}}); }

/// The term's only factor, if that is `op` by a positive constant.
const Expr* lone(Op op, const Term& term) {
  if (term.factors.size() != 1 || term.factors[0].op() != op) return nullptr;
  const std::optional<int64_t> divisor = term.factors[0].operand(1).constant();
  return divisor > 0 && divisor <= kMaxSize && is_tame(term.factors[0].operand(0)) ? term.factors.data() : nullptr;
}

/// Joins x % d with d * (x / d) or with d * (x / d % m), so that flattening undoes unflattening.
bool rejoin_digit(Polynomial& sum, const Term& low) {
  const Expr* remainder = lone(Op::Mod, low);
  if (remainder == nullptr || !Interval{low.coefficient, low.coefficient}.within(-kMaxSize, kMaxSize)) return false;
  const Expr x = remainder->operand(0);
  const int64_t base = remainder->operand(1).value();
  const Expr quotient = floor_div(x, base);
  for (const Term& high : sum.terms) {
    if (high.coefficient != low.coefficient * base || high.factors.size() != 1) continue;
    const Expr* digit = lone(Op::Mod, high);
    const bool whole = high.factors[0] == quotient;
    if (!whole && (digit == nullptr || floor_mod(quotient, digit->operand(1)) != *digit)) continue;
    const Expr joined = whole ? x : floor_mod(x, digit->operand(1) * base);
    sum.add(Polynomial{{high, low}}, -1);
    sum.add(Polynomial::of(joined), low.coefficient);
    return true;
  }
  return false;
}

Expr sum_of(const Expr& a, const Expr& b, int64_t scale_of_b) {
  Polynomial sum = Polynomial::of(a);
  sum.add(Polynomial::of(b), scale_of_b);
  for (size_t i = 0; sum.terms.size() > 1 && i < sum.terms.size();)
    i = rejoin_digit(sum, Term(sum.terms[i])) ? 0 : i + 1;
  return sum.to_expr();
}

std::optional<Expr> product_of(const Expr& a, const Expr& b) {
  const Polynomial left = Polynomial::of(a);
  const Polynomial right = Polynomial::of(b);
  const bool scales = a.is_constant() || b.is_constant();
  if (!scales && (a->reads_data || b->reads_data || left.terms.size() * right.terms.size() > kMaxTerms))
    return std::nullopt;
  return left.times(right).to_expr();
}

/// dividend = divisor * quotient + rest, with all that plainly divides in the quotient.
struct Division {
  Polynomial quotient, rest;

  Division(const Polynomial& dividend, const Term& divisor) {
    for (const Term& term : dividend.terms) {
      if (const std::optional<Term> part = term.divided_by(divisor)) {
        quotient.add(*part);
      } else if (term.factors.empty() && divisor.factors.empty()) {
        quotient.add({{}, floor_div(term.coefficient, divisor.coefficient)});
        rest.add({{}, floor_mod(term.coefficient, divisor.coefficient)});
      } else {
        rest.add(term);
      }
    }
  }
};

/// FloorDiv or Mod of a sum with no multiple of the positive `divisor` among its terms.
Expr divide_rest(Op op, Polynomial rest, int64_t divisor) {
  const Expr x = rest.to_expr();
  if (const int64_t only = floor_div(x->range.min, divisor); only == floor_div(x->range.max, divisor))
    return op == Op::FloorDiv ? Expr(only) : x - only * divisor;

  for (const Term& term : rest.terms) {
    // (g * high + low) / (g * d) = high / d, where 0 <= low < g.
    if (const int64_t unit = std::gcd(term.coefficient, divisor); unit > 1 && !term.factors.empty()) {
      const Division parts(rest, {{}, unit});
      if (const Expr low = parts.rest.to_expr(); low->range.within(0, unit - 1)) {
        const Expr high = binary(op, parts.quotient.to_expr(), divisor / unit);
        return op == Op::FloorDiv ? high : high * unit + low;
      }
    }
    if (term.coefficient != 1) continue;
    // (y / m + z) / d = (y + m * z) / (m * d)
    if (const Expr* inner = lone(Op::FloorDiv, term);
        inner != nullptr && op == Op::FloorDiv && divisor <= kMaxSize && (x - *inner).is_constant())
      return floor_div(inner->operand(0) + (x - *inner) * inner->operand(1), inner->operand(1) * divisor);
    // (y % (m * d) + z) % d = (y + z) % d
    if (const Expr* inner = lone(Op::Mod, term);
        inner != nullptr && op == Op::Mod && inner->operand(1).value() % divisor == 0)
      return floor_mod(x - *inner + inner->operand(0), divisor);
  }
  return raw(op, x, divisor);
}

/// A size that divides is taken not to be 0, so that (N * 512) / N is 512.
std::optional<Expr> divide(Op op, const Expr& a, const Expr& b) {
  if (b->range.min < 0 || b->range.max == 0 || b->reads_data) return std::nullopt;
  if (a == b) return op == Op::FloorDiv ? 1 : 0;
  const Polynomial dividend = Polynomial::of(a);
  const Polynomial divisor = Polynomial::of(b);
  if (divisor.terms.size() > 1) {
    // Only an exact multiple is recognised, by its leading term.
    for (const Term& term : dividend.terms)
      if (const auto quotient = term.divided_by(divisor.terms[0]);
          quotient && Polynomial{{*quotient}}.to_expr() * b == a)
        return op == Op::FloorDiv ? Polynomial{{*quotient}}.to_expr() : 0;
    return std::nullopt;
  }

  const Division parts(dividend, divisor.terms[0]);
  Expr of_rest = parts.rest.to_expr();
  if (b.is_constant()) {
    of_rest = divide_rest(op, parts.rest, b.value());
  } else if (of_rest->range.within(0, std::max<int64_t>(b->range.min - 1, 0))) {
    if (op == Op::FloorDiv) of_rest = 0;
  } else {
    of_rest = raw(op, of_rest, b);
  }
  return op == Op::FloorDiv ? parts.quotient.to_expr() + of_rest : of_rest;
}

/// `difference < 0`, as "sum < constant" in lowest terms: so 8 * j + 3 < 64 and 8 * j + 4 < 64 are one expression.
Expr is_negative(const Expr& difference) {
  if (difference->range.max < 0 || difference->range.min >= 0) return Expr::boolean(difference->range.max < 0);
  Polynomial sum = Polynomial::of(difference);
  const int64_t constant = sum.constant();
  sum.add({{}, -constant});
  const int64_t unit = sum.content();
  for (Term& term : sum.terms) term.coefficient /= unit;
  return Expr::verbatim({.op = Op::Less, .dtype = DType::Bool, .operands = {sum.to_expr(), ceil_div(-constant, unit)}});
}

}  // namespace

std::optional<Expr> simplify_index(Op op, const Expr& a, const Expr& b) {
  if (op == Op::Add || op == Op::Sub) return sum_of(a, b, op == Op::Add ? 1 : -1);
  if (op == Op::Mul) return product_of(a, b);
  if (!is_tame(a) || !is_tame(b)) return std::nullopt;
  switch (op) {
    case Op::Div:
    case Op::Rem:
      if (a->range.min < 0 || b->range.min < 0) return std::nullopt;
      return op == Op::Div ? floor_div(a, b) : floor_mod(a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide(op, a, b);
    case Op::Less: return is_negative(a - b);
    case Op::LessEqual: return is_negative(a - b - 1);
    case Op::Equal:
    case Op::Min:
    case Op::Max: {
      const Interval difference = (a - b)->range;
      if (op == Op::Equal)
        return difference.min > 0 || difference.max < 0 ? std::optional(Expr::boolean(false)) : std::nullopt;
      if (difference.max <= 0) return op == Op::Min ? a : b;
      if (difference.min >= 0) return op == Op::Min ? b : a;
      return std::nullopt;
    }
    default: return std::nullopt;
  }
}

int64_t known_divisor(const Expr& expr) { return Polynomial::of(expr).content(); }

}  // namespace eaves
