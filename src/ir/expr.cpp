// Building expressions: their types, constant folding, and the identities that hold for every type.
#include "ir/expr.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/small_floats.h"
#include "ir/elements_read.h"
#include "ir/expr_range.h"
#include "ir/scalar.h"
#include "ir/simplify_index.h"

namespace eaves {
namespace {

Scalar scalar_of(const Expr& constant) {
  return is_float(constant.dtype()) ? Scalar{.real = constant->real} : Scalar{.integer = constant->integer};
}

/// Most sizes and indices are small numbers. Those are made once and never freed, so that copies count no references.
constexpr int64_t kLeastShared = -16;
constexpr int64_t kMostShared = 1024;

ExprNode with_derived_fields(ExprNode node) {
  node.reads_data = node.op == Op::Load || node.op == Op::Argument;
  for (const Expr& operand : node.operands) node.reads_data |= operand->reads_data;
  node.range = derive_range(node);

  const uint64_t kind = static_cast<uint64_t>(node.op) | static_cast<uint64_t>(node.dtype) << 8 |
                        static_cast<uint64_t>(node.combiner) << 16 | static_cast<uint64_t>(node.slot) << 32;
  node.hash = hash_combine(hash_combine(kind, node.integer), std::bit_cast<uint64_t>(node.real));
  if (node.op == Op::Symbol) {
    // Steps reuse names for variables of other ranges, and equality sees the operands only through their hashes.
    node.hash = hash_combine(node.hash, hash_bytes(std::as_bytes(std::span(node.name))));
    node.hash = hash_combine(hash_combine(node.hash, node.range.min), node.range.max);
  }
  for (const Expr& operand : node.operands) node.hash = hash_combine(node.hash, operand->hash);
  return node;
}

/// Null for a number that is not shared.
const ExprNode* shared_constant(DType dtype, int64_t value) {
  static const std::vector<ExprNode>& kNodes = *[] {
    auto* nodes = new std::vector<ExprNode>;
    for (const int64_t truth : {0, 1}) nodes->push_back(with_derived_fields({.dtype = DType::Bool, .integer = truth}));
    for (int64_t i = kLeastShared; i <= kMostShared; ++i) nodes->push_back(with_derived_fields({.integer = i}));
    return nodes;
  }();
  if (dtype == DType::Bool) return &kNodes[value != 0 ? 1 : 0];
  return dtype == DType::Int64 && kLeastShared <= value && value <= kMostShared ? &kNodes[2 + value - kLeastShared]
                                                                                : nullptr;
}

Expr constant_of(DType dtype, Scalar value) {
  if (is_float(dtype)) return Expr::verbatim({.dtype = dtype, .real = value.real});
  return Expr::verbatim({.dtype = dtype, .integer = value.integer});
}

bool is(const Expr& expr, int value) {
  return expr.is_constant() && (is_float(expr.dtype()) ? expr->real == value : expr->integer == value);
}

/// Gives a plain C++ number the other operand's type.
void unify(std::string_view what, Expr& a, Expr& b) {
  const auto adapts = [](const Expr& literal, const Expr& other) {
    if (!literal.is_constant()) return false;
    return literal.dtype() == DType::Int64 || (literal.dtype() == DType::Float64 && is_float(other.dtype()));
  };
  if (a.dtype() == b.dtype()) return;
  if (adapts(b, a)) {
    b = cast(a.dtype(), b);
  } else if (adapts(a, b)) {
    a = cast(b.dtype(), a);
  } else {
    fail(ErrorKind::BadInput, "{} needs operands of one type, not {} and {}", what, to_string(a.dtype()),
         to_string(b.dtype()));
  }
}

void check_domain(Op op, DType dtype) {
  const bool floats_only = (op >= Op::Floor && op <= Op::Erf) || op == Op::Pow;
  const bool integers_only = op == Op::Not || op == Op::FloorDiv || op == Op::Mod || (op >= Op::And && op <= Op::Xor);
  if (is_float(dtype) ? integers_only : floats_only)
    fail(ErrorKind::BadInput, "{} is not defined for {}", to_string(op), to_string(dtype));
}

/// Identities on floats keep NaN and infinity, but not the sign of zero.
std::optional<Expr> simplify_neutral(Op op, const Expr& a, const Expr& b) {
  if ((op == Op::Add || op == Op::Sub) && is(b, 0)) return a;
  if ((op == Op::Mul || op == Op::Div || op == Op::FloorDiv || op == Op::Pow) && is(b, 1)) return a;
  if ((op == Op::Add && is(a, 0)) || (op == Op::Mul && is(a, 1))) return b;
  if (op == Op::Pow && is(b, 2)) return a * a;
  if (op == Op::Min || op == Op::Max || op == Op::And || op == Op::Or) {
    if (a == b || (b.is_constant() && b == identity_of(op, b.dtype()))) return a;
    if (a.is_constant() && a == identity_of(op, a.dtype())) return b;
    if (a.dtype() == DType::Bool && (a.is_constant() || b.is_constant())) return a.is_constant() ? a : b;
  }
  return std::nullopt;
}

/// What the ranges of two integers decide.
std::optional<Expr> simplify_by_range(Op op, const Expr& a, const Expr& b) {
  if (is_comparison(op) && a == b) return Expr::boolean(op != Op::Less);
  if (a.dtype() == DType::UInt64) return std::nullopt;
  const Interval x = a->range;
  const Interval y = b->range;
  if (op == Op::Min || op == Op::Max) {
    if (x.max <= y.min) return op == Op::Min ? a : b;
    if (y.max <= x.min) return op == Op::Min ? b : a;
  }
  if (is_comparison(op) && x.max < y.min) return Expr::boolean(op != Op::Equal);
  if (is_comparison(op) && y.max < x.min) return Expr::boolean(false);
  return std::nullopt;
}

/// Whether every value of `from` survives in `to`.
bool widens(const Expr& from, DType to) {
  if (is_float(from.dtype())) return is_float(to) && bit_width(to) > bit_width(from.dtype());
  if (to == DType::Float64) return from->range.within(-(int64_t{1} << 53), int64_t{1} << 53);
  if (to == DType::Float32) return from->range.within(-(1 << 24), 1 << 24);
  return !is_float(to) && from.dtype() != DType::UInt64 && wrap_to(to, from->range.min) == from->range.min &&
         wrap_to(to, from->range.max) == from->range.max && (to != DType::UInt64 || from->range.min >= 0);
}

}  // namespace

Expr Expr::verbatim(ExprNode node) {
  if (const ExprNode* shared = node.op == Op::Constant ? shared_constant(node.dtype, node.integer) : nullptr)
    return Expr(std::shared_ptr<const ExprNode>(std::shared_ptr<void>(), shared));
  return Expr(std::make_shared<const ExprNode>(with_derived_fields(std::move(node))));
}

Expr Expr::integer(DType dtype, int64_t value) {
  return dtype == DType::Int64 ? verbatim({.integer = value})
                               : constant_of(dtype, convert(DType::Int64, dtype, {.integer = value}));
}

Expr Expr::real(DType dtype, double value) {
  return constant_of(dtype, convert(DType::Float64, dtype, {.real = value}));
}

Expr Expr::element_of(const Tensor& tensor, int64_t index) {
  ElementsRead::note(tensor);
  if (is_float(tensor.dtype())) return real(tensor.dtype(), read_real(tensor.dtype(), tensor.data(), index));
  return integer(tensor.dtype(), read_integer(tensor.dtype(), tensor.data(), index));
}

Expr Expr::symbol(std::string name, Interval range) {
  if (range.min >= range.max) return range.min;
  return verbatim({.op = Op::Symbol, .name = std::move(name), .range = range});
}

Expr Expr::index(std::string name, const Expr& extent) {
  // An empty axis still gets a variable, so that callers can tell it from an axis of size 1.
  if (extent->range.max <= 0) return symbol(std::move(name), {0, 1});
  return symbol(std::move(name), {0, extent->range.max - 1});
}

Expr Expr::argument(int slot, DType dtype) { return verbatim({.op = Op::Argument, .dtype = dtype, .slot = slot}); }

Expr Expr::load(int slot, DType dtype, std::span<const Expr> index, const Expr& guard) {
  require(guard.dtype() == DType::Bool, "a load's guard must be bool");
  if (is(guard, 0)) return integer(dtype, 0);
  ExprNode node{.op = Op::Load, .dtype = dtype, .operands = {guard}, .slot = slot};
  for (const Expr& position : index) {
    require(position.dtype() == DType::Int64, "an index must be int64");
    node.operands.push_back(position);
  }
  return verbatim(std::move(node));
}

Expr Expr::reduce(Op combiner, const Expr& variable, const Expr& extent, const Expr& body) {
  Expr identity = identity_of(combiner, body.dtype());
  if (extent->range.max <= 0) return identity;
  if (variable.is_constant()) return select(less(0, extent), body, identity);
  require(variable.op() == Op::Symbol, "a reduction's variable must be a symbol");
  if (is(extent, 1)) return substitute(body, {{variable->name, 0}});
  return verbatim(
      {.op = Op::Reduce, .dtype = body.dtype(), .operands = {variable, extent, body}, .combiner = combiner});
}

std::optional<int64_t> Expr::constant() const {
  return is_constant() && !is_float(dtype()) ? std::optional(node_->integer) : std::nullopt;
}

int64_t Expr::value() const {
  if (!constant()) broken(text("{} should be an integer constant", to_string(*this)));
  return node_->integer;
}

bool Expr::operator==(const Expr& other) const {
  const ExprNode& a = *node_;
  const ExprNode& b = *other.node_;
  // The hash covers the operands. Comparing them too would take exponential time on shared subexpressions.
  return a.hash == b.hash && a.op == b.op && a.dtype == b.dtype && a.integer == b.integer && a.range == b.range;
}

Expr unary(Op op, const Expr& a) {
  ensure(is_unary(op), "a unary operation");
  check_domain(op, a.dtype());
  if (a.is_constant()) return constant_of(a.dtype(), apply(op, a.dtype(), scalar_of(a), scalar_of(a)));
  if (op == Op::Neg && a.dtype() == DType::Int64) return 0 - a;
  if ((op == Op::Neg || op == Op::Not) && a.op() == op) return a.operand(0);
  if (op == Op::Abs && a->range.min >= 0) return a;
  return Expr::verbatim({.op = op, .dtype = a.dtype(), .operands = {a}});
}

Expr binary(Op op, const Expr& left, const Expr& right) {
  ensure(is_binary(op), "a binary operation");
  Expr a = left;
  Expr b = right;
  unify(to_string(op), a, b);
  check_domain(op, a.dtype());
  const DType result = is_comparison(op) ? DType::Bool : a.dtype();
  if (a.is_constant() && b.is_constant()) return constant_of(result, apply(op, a.dtype(), scalar_of(a), scalar_of(b)));

  std::optional<Expr> simpler = simplify_neutral(op, a, b);
  if (!simpler && !is_float(a.dtype())) simpler = simplify_by_range(op, a, b);
  if (!simpler && a.dtype() == DType::Int64) simpler = simplify_index(op, a, b);
  return simpler ? *simpler : Expr::verbatim({.op = op, .dtype = result, .operands = {a, b}});
}

Expr cast(DType dtype, const Expr& a) {
  if (a.dtype() == dtype) return a;
  if (a.is_constant()) return constant_of(dtype, convert(a.dtype(), dtype, scalar_of(a)));
  if (a.op() == Op::Cast && a.operand(0).dtype() == dtype && widens(a.operand(0), a.dtype())) return a.operand(0);
  return Expr::verbatim({.op = Op::Cast, .dtype = dtype, .operands = {a}});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  require(condition.dtype() == DType::Bool, "a condition must be bool, not {}", to_string(condition.dtype()));
  Expr a = if_true;
  Expr b = if_false;
  unify("select", a, b);
  if (condition.is_constant()) return always(condition) ? a : b;
  if (a == b) return a;
  // Such as select(n == 0, 0, n), which is what a reshape's rule for zeros makes of a size.
  if (condition.op() == Op::Equal && !is_float(a.dtype()) &&
      std::ranges::is_permutation(condition->operands, std::array{a, b}))
    return b;
  return Expr::verbatim({.op = Op::Select, .dtype = a.dtype(), .operands = {condition, a, b}});
}

Expr required(const Expr& condition, const Expr& value) {
  require(condition.dtype() == DType::Bool, "a condition must be bool, not {}", to_string(condition.dtype()));
  if (always(condition)) return value;
  return Expr::verbatim({.op = Op::Require, .dtype = value.dtype(), .operands = {condition, value}});
}

Expr with_operands(const ExprNode& like, std::span<const Expr> operands) {
  switch (like.op) {
    case Op::Constant:
    case Op::Symbol:
    case Op::Argument: return Expr::verbatim(like);
    case Op::Load: return Expr::load(like.slot, like.dtype, operands.subspan(1), operands[0]);
    case Op::Reduce: return Expr::reduce(like.combiner, operands[0], operands[1], operands[2]);
    case Op::Require: return required(operands[0], operands[1]);
    case Op::Select: return select(operands[0], operands[1], operands[2]);
    case Op::Cast: return cast(like.dtype, operands[0]);
    default: return is_unary(like.op) ? unary(like.op, operands[0]) : binary(like.op, operands[0], operands[1]);
  }
}

Expr identity_of(Op combiner, DType dtype) {
  // Most floats of 8 bits have no infinity, and would make NaN of it.
  const double largest = is_small_float(dtype) && dtype != DType::Float8E5M2 ? largest_small_float(dtype) : HUGE_VAL;
  switch (combiner) {
    case Op::Add:
    case Op::Or: return Expr::integer(dtype, 0);
    case Op::Mul: return Expr::integer(dtype, 1);
    case Op::And: return Expr::integer(dtype, -1);
    case Op::Min: return Expr::real(dtype, largest);
    case Op::Max: return Expr::real(dtype, dtype == DType::Bool ? 0 : -largest);
    default: fail(ErrorKind::BadInput, "{} cannot combine a reduction", to_string(combiner));
  }
}

}  // namespace eaves
