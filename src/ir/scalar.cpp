#include "ir/scalar.h"

#include <cmath>

#include "base/elements.h"
#include "base/fail.h"
#include "base/math.h"

namespace eaves {
namespace {

template <class T>
bool compare(Op op, T a, T b) {
  return op == Op::Equal ? a == b : op == Op::Less ? a < b : a <= b;
}

/// The operations on which signed and unsigned operands disagree.
template <class T>
int64_t apply_ordered(Op op, T a, T b) {
  if (is_comparison(op)) return compare(op, a, b) ? 1 : 0;
  if (op == Op::Min) return std::min(a, b);
  if (op == Op::Max) return std::max(a, b);
  const bool wants_quotient = op == Op::Div || op == Op::FloorDiv;
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return wants_quotient ? -static_cast<uint64_t>(a) : 0;  // The processor traps on the lowest a.
    if (op == Op::FloorDiv) return floor_div(a, b);
    if (op == Op::Mod) return floor_mod(a, b);
  }
  return wants_quotient ? a / b : a % b;
}

int64_t apply_unwrapped(Op op, DType dtype, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Neg: return -ua;
    case Op::Abs: return is_signed(dtype) && a < 0 ? -ua : ua;
    case Op::Not: return dtype == DType::Bool ? a ^ 1 : ~a;
    case Op::Add: return ua + ub;
    case Op::Sub: return ua - ub;
    case Op::Mul: return ua * ub;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    default: return dtype == DType::UInt64 ? apply_ordered(op, ua, ub) : apply_ordered(op, a, b);
  }
}

}  // namespace

double apply_real(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Atan: return std::atan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Erf: return std::erf(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    default: broken("not arithmetic on floats");
  }
}

int64_t apply_integer(Op op, DType dtype, int64_t a, int64_t b) {
  const int64_t result = apply_unwrapped(op, dtype, a, b);
  return dtype == DType::Int64 ? result : wrap_to(dtype, result);
}

Scalar apply(Op op, DType dtype, Scalar a, Scalar b) {
  if (!is_float(dtype)) return {.integer = apply_integer(op, dtype, a.integer, b.integer)};
  if (is_comparison(op)) return {.integer = compare(op, a.real, b.real) ? 1 : 0};
  return {.real = round_to(dtype, apply_real(op, a.real, b.real))};
}

Scalar convert(DType from, DType to, Scalar value) {
  if (is_float(from))
    return is_float(to) ? Scalar{.real = round_to(to, value.real)} : Scalar{.integer = saturate(to, value.real)};
  if (!is_float(to)) return {.integer = wrap_to(to, value.integer)};
  // Going through double would round a large integer twice.
  const auto to_real = [to](auto integer) {
    return to == DType::Float32 ? static_cast<float>(integer) : round_to(to, static_cast<double>(integer));
  };
  return {.real = from == DType::UInt64 ? to_real(static_cast<uint64_t>(value.integer)) : to_real(value.integer)};
}

}  // namespace eaves
