// What each scalar operation computes. Constant folding and the interpreter share these definitions.
#pragma once

#include "ir/expr.h"

namespace eaves {

/// A value of an expression: floating-point types use `real`, all others `integer`.
union Scalar {
  int64_t integer;
  double real;
};

/// Arithmetic on floats, unrounded; unary operations ignore `b`. Not for comparisons.
double apply_real(Op op, double a, double b);

/// Arithmetic and comparisons on operands of an integer or Bool type, wrapped to it; unary operations ignore `b`.
int64_t apply_integer(Op op, DType dtype, int64_t a, int64_t b);

/// Any unary or binary operation on operands of `dtype`, rounded to it.
Scalar apply(Op op, DType dtype, Scalar a, Scalar b);

Scalar convert(DType from, DType to, Scalar value);

constexpr bool is_comparison(Op op) { return op >= Op::Equal; }
constexpr bool is_unary(Op op) { return op >= Op::Neg && op < Op::Add; }
constexpr bool is_binary(Op op) { return op >= Op::Add; }

}  // namespace eaves
