#include "ir/expr_range.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "ir/scalar.h"
#include "ir/simplify_polynomial.h"

namespace eaves {
namespace {

__extension__ using Wide = __int128;

constexpr Interval kUnknown;

Interval range_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int bits = bit_width(dtype);
  if (is_float(dtype) || bits == 64) return kUnknown;
  if (is_signed(dtype)) return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
  return {0, (int64_t{1} << bits) - 1};
}

Interval hull(const ExprNode& node, std::initializer_list<Wide> corners) {
  const auto [low, high] = std::minmax(corners);
  if (node.reads_data && (low < kUnknown.min || high > kUnknown.max)) return kUnknown;
  const auto narrowed = [](Wide end) {
    return static_cast<int64_t>(std::clamp<Wide>(end, kUnknown.min, kUnknown.max));
  };
  return {narrowed(low), narrowed(high)};
}

Interval quotient_range(Interval a, Interval b) {
  if (b.min < 0) return kUnknown;
  const int64_t least = std::max<int64_t>(b.min, 1);
  const int64_t most = std::max<int64_t>(b.max, 1);
  const Interval range{floor_div(a.min, a.min < 0 ? least : most), floor_div(a.max, a.max < 0 ? most : least)};
  return b.min == 0 ? Interval{std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)} : range;
}

Interval binary_range(const ExprNode& node, Interval a, Interval b) {
  switch (node.op) {
    case Op::Add: return hull(node, {Wide{a.min} + b.min, Wide{a.max} + b.max});
    case Op::Sub: return hull(node, {Wide{a.min} - b.max, Wide{a.max} - b.min});
    case Op::Mul:
      return hull(node, {Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
    case Op::FloorDiv: return quotient_range(a, b);
    case Op::Mod: return b.min < 0 ? kUnknown : Interval{0, std::max<int64_t>(b.max - 1, 0)};
    case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    default: return kUnknown;
  }
}

/// Tighter than `range` for a sum of sizes whose terms nearly cancel, as 2 * ((H + 1) / 2) - H does. It writes each
/// quotient as its dividend less a remainder, over the divisor.
Interval cancelled_range(const ExprNode& node, Interval range) {
  constexpr int kMostQuotients = 4;
  constexpr int64_t kLargest = 1 << 12;  // Of coefficients and divisors, so that nothing here overflows.
  using Term = Polynomial::Term;
  const auto is_simple = [](const Term& term) {
    return term.factors.size() < 2 && -kLargest <= term.coefficient && term.coefficient <= kLargest;
  };
  const auto is_quotient = [](const Term& term) {
    return !term.factors.empty() && term.factors[0].op() == Op::FloorDiv && term.factors[0].operand(1).is_constant() &&
           term.factors[0].operand(1)->range.within(1, kLargest);
  };

  // `scale` times the node is `sum` plus a number from `low` to `high`.
  Polynomial sum = Polynomial::of(node.operands[0]);
  sum.add(Polynomial::of(node.operands[1]));
  Wide scale = 1, low = 0, high = 0;
  for (int count = 0; count < kMostQuotients && std::ranges::all_of(sum.terms, is_simple); ++count) {
    const auto found = std::ranges::find_if(sum.terms, is_quotient);
    if (found == sum.terms.end()) break;
    const Term quotient = std::move(*found);
    const Polynomial dividend = Polynomial::of(quotient.factors[0].operand(0));
    if (!std::ranges::all_of(dividend.terms, is_simple)) break;
    const int64_t divisor = quotient.factors[0].operand(1).value();
    sum.terms.erase(found);
    for (Term& term : sum.terms) term.coefficient *= divisor;
    sum.add(dividend, quotient.coefficient);
    const Wide lost = -quotient.coefficient * (divisor - 1);
    scale *= divisor;
    low = low * divisor + std::min<Wide>(lost, 0);
    high = high * divisor + std::max<Wide>(lost, 0);

    Wide least = low, most = high;
    for (const Term& term : sum.terms) {
      const Interval factor = term.factors.empty() ? Interval{1, 1} : term.factors[0]->range;
      least += Wide{term.coefficient} * (term.coefficient > 0 ? factor.min : factor.max);
      most += Wide{term.coefficient} * (term.coefficient > 0 ? factor.max : factor.min);
    }
    const Interval bounds =
        hull(node, {least / scale + (least % scale > 0 ? 1 : 0), most / scale - (most % scale < 0 ? 1 : 0)});
    range = {std::max(range.min, bounds.min), std::min(range.max, bounds.max)};
  }
  return range;
}

struct RealInterval {
  double min;
  double max;
};

/// Rounding keeps order, so an operation that is monotone in each operand has its extremes at their ends.
std::optional<RealInterval> at_corners(Op op, DType dtype, RealInterval a, RealInterval b) {
  const auto at = [&](double x, double y) { return apply(op, dtype, {.real = x}, {.real = y}).real; };
  const auto corners = {at(a.min, b.min), at(a.min, b.max), at(a.max, b.min), at(a.max, b.max)};
  if (!std::ranges::all_of(corners, [](double corner) { return std::isfinite(corner); })) return std::nullopt;
  return RealInterval{std::min(corners), std::max(corners)};
}

/// Floats store no range, so this searches down to the integers, through at most `budget` operations.
std::optional<RealInterval> real_range(const Expr& real, int& budget) {
  if (--budget < 0) return std::nullopt;
  switch (real.op()) {
    case Op::Constant:
      return std::isfinite(real->real) ? std::optional(RealInterval{real->real, real->real}) : std::nullopt;
    case Op::Cast: {
      const Expr& source = real.operand(0);
      if (real.dtype() != DType::Float32 && real.dtype() != DType::Float64) return std::nullopt;
      const auto converted = [&](Scalar end) { return convert(source.dtype(), real.dtype(), end).real; };
      if (source.dtype() == DType::UInt64) return std::nullopt;
      if (!is_float(source.dtype()))
        return RealInterval{converted({.integer = source->range.min}), converted({.integer = source->range.max})};
      const std::optional<RealInterval> a = real_range(source, budget);
      return a ? std::optional(RealInterval{converted({.real = a->min}), converted({.real = a->max})}) : std::nullopt;
    }
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: {
      const std::optional<RealInterval> a = real_range(real.operand(0), budget);
      return a ? at_corners(real.op(), real.dtype(), *a, *a) : std::nullopt;
    }
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Min:
    case Op::Max: {
      const std::optional<RealInterval> a = real_range(real.operand(0), budget);
      const std::optional<RealInterval> b = real_range(real.operand(1), budget);
      if (!a || !b || (real.op() == Op::Div && b->min <= 0 && b->max >= 0)) return std::nullopt;
      return at_corners(real.op(), real.dtype(), *a, *b);
    }
    default: return std::nullopt;
  }
}

/// Bounds a size that a model computes in floats. What varies from element to element gets none: a kernel computes
/// that, and may round otherwise than the host.
Interval truncated_range(const Expr& real) {
  constexpr double kLargest = 0x1p62;
  int budget = 128;
  const std::optional<RealInterval> range = real->reads_data ? std::nullopt : real_range(real, budget);
  if (!range || range->min < -kLargest || range->max > kLargest) return kUnknown;
  bool varies = false;
  visit(real, [&](const Expr& part) { varies |= part.op() == Op::Symbol && part->name.starts_with('%'); });
  return varies ? kUnknown : Interval{static_cast<int64_t>(range->min), static_cast<int64_t>(range->max)};
}

/// Whether it is a short sum of sizes, of which some are subtracted. Long ones would take too long to take apart.
bool may_cancel(const ExprNode& sum) {
  constexpr int kMostTerms = 8;
  const auto is_subtracted = [](const Expr& term) {
    return term.op() == Op::Mul && term.operand(1).is_constant() && term.operand(1)->integer < 0;
  };
  if (sum.dtype != DType::Int64 || sum.reads_data) return false;
  bool subtracts = false;
  const ExprNode* rest = &sum;
  for (int terms = 1; rest->op == Op::Add && terms < kMostTerms; ++terms, rest = &*rest->operands[0])
    subtracts |= std::ranges::any_of(rest->operands, is_subtracted);
  return subtracts && rest->op != Op::Add;
}

Interval unwrapped_range(const ExprNode& node) {
  const auto operand = [&](size_t position) { return node.operands[position]->range; };
  switch (node.op) {
    case Op::Constant: return {node.integer, node.integer};
    case Op::Symbol: return node.range;
    case Op::Require: return operand(1);
    case Op::Select: return {std::min(operand(1).min, operand(2).min), std::max(operand(1).max, operand(2).max)};
    case Op::Cast: return is_float(node.operands[0].dtype()) ? truncated_range(node.operands[0]) : operand(0);
    case Op::Add: {
      const Interval range = binary_range(node, operand(0), operand(1));
      return may_cancel(node) ? cancelled_range(node, range) : range;
    }
    case Op::Abs: {
      const Interval a = operand(0);
      return hull(node, {0, std::max(-Wide{a.min}, Wide{a.max})});
    }
    default:
      return is_binary(node.op) && !is_comparison(node.op) ? binary_range(node, operand(0), operand(1)) : kUnknown;
  }
}

}  // namespace

Interval derive_range(const ExprNode& node) {
  if (is_float(node.dtype) || node.dtype == DType::UInt64) return kUnknown;
  const Interval limits = range_of(node.dtype);
  const Interval range = unwrapped_range(node);
  return range.within(limits.min, limits.max) ? range : limits;
}

}  // namespace eaves
