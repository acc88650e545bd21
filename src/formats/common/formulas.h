// Functions that expressions lack, in terms of those that they have.
#pragma once

#include <numbers>

#include "ir/expr.h"

namespace eaves::formats::formulas {

template <Op kOp>
Expr plain(const Expr& x) {
  return unary(kOp, x);
}

inline Expr reciprocal(const Expr& x) { return 1 / x; }
inline Expr is_nan(const Expr& x) { return !equal(x, x); }
inline Expr with_sign_of(const Expr& x, const Expr& magnitude) { return select(less(x, 0), -magnitude, magnitude); }

/// Zero and NaN stay as they are.
inline Expr sign(const Expr& x) { return select(less(0, x), 1, select(less(x, 0), -1, x)); }

inline Expr tan(const Expr& x) { return unary(Op::Sin, x) / unary(Op::Cos, x); }
inline Expr asin(const Expr& x) { return unary(Op::Atan, x / unary(Op::Sqrt, (1 - x) * (1 + x))); }
inline Expr acos(const Expr& x) { return unary(Op::Atan, unary(Op::Sqrt, (1 - x) / (1 + x))) * 2; }
inline Expr sinh(const Expr& x) { return (unary(Op::Expm1, x) - unary(Op::Expm1, -x)) * 0.5; }
inline Expr cosh(const Expr& x) { return (unary(Op::Exp, x) + unary(Op::Exp, -x)) * 0.5; }
inline Expr atanh(const Expr& x) { return (unary(Op::Log1p, x) - unary(Op::Log1p, -x)) * 0.5; }

inline Expr acosh(const Expr& x) { return unary(Op::Log1p, x - 1 + unary(Op::Sqrt, x - 1) * unary(Op::Sqrt, x + 1)); }

inline Expr asinh(const Expr& x) {
  constexpr double kSquareSwampsOne = 1e9;
  const Expr a = unary(Op::Abs, x);
  const Expr moderate = unary(Op::Log1p, a + a * a / (1 + unary(Op::Sqrt, 1 + a * a)));
  return with_sign_of(x, select(less(a, kSquareSwampsOne), moderate, unary(Op::Log, a) + std::numbers::ln2));
}

inline Expr softsign(const Expr& x) { return x / (1 + unary(Op::Abs, x)); }
/// log(1 + exp(x)), in a form that cannot overflow.
inline Expr softplus(const Expr& x) { return max(x, 0) + unary(Op::Log1p, unary(Op::Exp, -unary(Op::Abs, x))); }
inline Expr elu(const Expr& x, double alpha) { return select(less(x, 0), unary(Op::Expm1, x) * alpha, x); }
inline Expr leaky_relu(const Expr& x, double slope) { return select(less(x, 0), x * slope, x); }

inline Expr word(uint64_t bits) { return Expr::integer(DType::UInt64, static_cast<int64_t>(bits)); }
inline Expr shifted_right(const Expr& word64, int bits) { return word64 / word(uint64_t{1} << bits); }

/// The random UInt64 at a position of the stream that a UInt64 seeds. This is Steele, Lea and Flood's SplitMix64.
inline Expr random_word(const Expr& seed, const Expr& position) {
  Expr z = cast(DType::UInt64, position) * word(0x9e3779b97f4a7c15) + seed;
  z = binary(Op::Xor, z, shifted_right(z, 30)) * word(0xbf58476d1ce4e5b9);
  return binary(Op::Xor, z, shifted_right(z, 27)) * word(0x94d049bb133111eb);
}

/// A random float32 from 0 to below 1, in steps of 2^-24.
inline Expr uniform(const Expr& seed, const Expr& position) {
  return cast(DType::Float32, shifted_right(random_word(seed, position), 40)) * 0x1p-24;
}

/// A random float32 of the standard normal distribution, by Box and Muller's transform.
inline Expr normal(const Expr& seed, const Expr& position) {
  const Expr radius = unary(Op::Sqrt, unary(Op::Log, 1 - uniform(seed, 2 * position)) * -2);
  return radius * unary(Op::Cos, uniform(seed, 2 * position + 1) * (2 * std::numbers::pi));
}

}  // namespace eaves::formats::formulas
