#include "backends/cuda/codegen/rounding.h"

#include <algorithm>
#include <cmath>

#include "base/small_floats.h"
#include "ops/quantization.h"

namespace eaves::cuda {
namespace {

/// An operation of which one side is a constant.
struct WithConstant {
  Expr other;
  double constant;

  static std::optional<WithConstant> of(const Expr& expr, Op op) {
    if (expr.op() != op) return std::nullopt;
    for (const size_t side : {0, 1})
      if (expr.operand(side).is_constant()) return WithConstant{expr.operand(1 - side), expr.operand(side)->real};
    return std::nullopt;
  }

  bool is_whole() const { return constant == std::rint(constant); }
};

/// What rounds to `whole`, if that is a rounding, perhaps moved by a zero point and clamped.
std::optional<Expr> unrounded(const Expr& whole) {
  if (whole.op() == Op::Round) return whole.operand(0);
  for (const Op op : {Op::Min, Op::Max})
    if (const auto bound = WithConstant::of(whole, op); bound && bound->is_whole())
      if (const std::optional<Expr> inner = unrounded(bound->other)) return binary(op, *inner, bound->constant);

  const auto moved = WithConstant::of(whole, Op::Add);
  if (!moved || moved->other.op() != Op::Round || !moved->is_whole() || std::abs(moved->constant) > 255)
    return std::nullopt;
  // Floats this large are whole numbers, so the first addition rounds. What is too large for that saturates anyway.
  constexpr double kWithoutFractions = 0x1.8p23;
  return (moved->other.operand(0) + kWithoutFractions) + (moved->constant - kWithoutFractions);
}

/// Leaves out the clamps that change nothing between `low` and `high`.
Expr unclamped(const Expr& value, double low, double high) {
  for (const Op op : {Op::Min, Op::Max}) {
    if (const auto bound = WithConstant::of(value, op)) {
      const Expr inner = unclamped(bound->other, low, high);
      const bool is_needless = op == Op::Min ? bound->constant >= high : bound->constant <= low;
      return is_needless ? inner : binary(op, inner, bound->constant);
    }
  }
  if (const auto scaled = WithConstant::of(value, Op::Mul);
      scaled && std::isnormal(scaled->constant) && scaled->constant > 0)
    return unclamped(scaled->other, low / scaled->constant, high / scaled->constant) * scaled->constant;
  return value;
}

/// Whether clamps keep a value within `limit` of 0.
bool is_clamped(Expr value, double limit) {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  while (const auto bound = WithConstant::of(value, value.op() == Op::Min ? Op::Min : Op::Max)) {
    (value.op() == Op::Min ? high : low) = std::clamp(bound->constant, low, high);
    value = bound->other;
  }
  return -limit <= low && high <= limit;
}

}  // namespace

Expr nearest(DType dtype, const Expr& real) {
  if (!ops::is_code(dtype)) return cast(dtype, real);
  if (!is_float(dtype)) return cast(dtype, unary(Op::Round, real));
  return cast(dtype, clamp(real, -largest_small_float(dtype), largest_small_float(dtype)));
}

std::optional<Expr> before_rounding(const Expr& quantised) {
  const DType dtype = quantised.dtype();
  if (quantised.op() != Op::Cast || !ops::is_code(dtype) || quantised.operand(0).dtype() != DType::Float32)
    return std::nullopt;
  const Expr& real = quantised.operand(0);
  if (is_float(dtype)) {
    // This cast does not saturate by itself.
    const double largest = largest_small_float(dtype);
    return is_clamped(real, largest) ? std::optional(unclamped(real, -largest, largest)) : std::nullopt;
  }
  const double lowest = dtype == DType::UInt8 ? 0 : -128;
  const std::optional<Expr> inner = unrounded(real);
  return inner ? std::optional(unclamped(*inner, lowest, lowest + 255)) : std::nullopt;
}

Expr to_be_rounded(const Expr& quantised) {
  return before_rounding(quantised).value_or(cast(DType::Float32, quantised));
}

}  // namespace eaves::cuda
