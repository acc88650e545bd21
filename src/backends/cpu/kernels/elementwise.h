// The operations of expressions, on arrays. docs/cpu.md states the errors of those that are not exact.
#pragma once

#include "backends/cpu/kernels/vectors.h"
#include "ir/scalar.h"
// After Highway itself.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace eaves::cpu::HWY_NAMESPACE {

HWY_INLINE Vector keeping_nan(Vector x, Vector result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

template <int kCount>
HWY_INLINE Vector polynomial(Vector x, const double (&highest_first)[kCount]) {
  Vector sum = all(highest_first[0]);
  EAVES_UNROLLED for (int i = 1; i < kCount; ++i) sum = hn::MulAdd(sum, x, all(highest_first[i]));
  return sum;
}

/// 2^n exp(r), for x = n log(2) + r. It gives up denormal results for speed.
HWY_INLINE Vector exponential(Vector x) {
  constexpr double kTaylor[] = {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1};
  constexpr double kLog2 = 0.6931471805599453;
  constexpr double kLog2Head = 0.693359375;  // So short that its product with n is exact.
  constexpr double kRounder = 0x1.8p23;      // A sum with this has the nearest integer in its last bits.
  const Vector rounded = hn::MulAdd(x, all(1 / kLog2), all(kRounder));
  const Vector n = hn::Sub(rounded, all(kRounder));
  const Vector r = hn::NegMulAdd(n, all(kLog2 - kLog2Head), hn::NegMulAdd(n, all(kLog2Head), x));
  const hn::RebindToUnsigned<Full> bits;
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(bits, rounded));
  const Vector scaled = hn::BitCast(kFull, hn::Add(hn::BitCast(bits, polynomial(r, kTaylor)), exponent));
  // Adding infinity keeps a NaN.
  const Vector bounded = hn::IfThenElse(hn::Le(x, all(88.72283)), scaled, hn::Add(x, all(kInfinity)));
  return hn::IfThenZeroElse(hn::Lt(x, all(-87.33654)), bounded);
}

/// x P(x^2) / Q(x^2), fitted for the least relative error up to 4, where a float's erf has reached 1.
HWY_INLINE Vector error_function(Vector x) {
  constexpr double kP[] = {1.98678209e-06, 0.000284566679, 0.00388336608, 0.0531018128, 0.193545539, 1.12837914};
  constexpr double kQ[] = {3.74202135e-05, 0.00118557707, 0.0152072944, 0.115350201, 0.504857824, 1};
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector ratio = hn::Div(hn::Mul(size, polynomial(square, kP)), polynomial(square, kQ));
  return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(size, all(4)), all(1), less_or_second(all(1), ratio)), x);
}

/// Highway's functions hold between two bounds. The rare lane outside them goes through the reference's.
template <Op kOp, class Function>
HWY_INLINE Vector between(double low, double high, Vector x, const Function& function) {
  const auto is_inside = hn::And(hn::Gt(x, all(low)), hn::Lt(x, all(high)));
  const Vector result = function(hn::IfThenElse(is_inside, x, all(1)));
  if (hn::AllTrue(kFull, is_inside)) return result;
  float lanes[kLanes];
  hn::StoreU(hn::IfThenElse(is_inside, all(1), x), kFull, lanes);
  for (float& lane : lanes)
    if (lane != 1) lane = static_cast<float>(apply_real(kOp, lane, 0));
  return hn::IfThenElse(is_inside, result, hn::LoadU(kFull, lanes));
}

template <Op kOp>
HWY_INLINE Vector apply(Vector a) {
  // Past this, the reduction of an angle loses digits near the function's zeros.
  constexpr double kWidestAngle = HWY_NATIVE_FMA ? 8192 : 1.5;
  if constexpr (kOp == Op::Not) return hn::Sub(all(1), a);
  if constexpr (kOp == Op::Neg) return hn::Neg(a);
  if constexpr (kOp == Op::Abs) return hn::Abs(a);
  if constexpr (kOp == Op::Floor) return hn::Floor(a);
  if constexpr (kOp == Op::Ceil) return hn::Ceil(a);
  if constexpr (kOp == Op::Round) return hn::Round(a);
  if constexpr (kOp == Op::Sqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::Exp) return exponential(a);
  if constexpr (kOp == Op::Expm1)
    return between<kOp>(-kInfinity, 80, a, [](Vector x) { return hn::Expm1(kFull, hn::Max(x, all(-20))); });
  if constexpr (kOp == Op::Log) return between<kOp>(0x1p-126, 0x1p126, a, [](Vector x) { return hn::Log(kFull, x); });
  if constexpr (kOp == Op::Log1p) return between<kOp>(-1, 0x1p126, a, [](Vector x) { return hn::Log1p(kFull, x); });
  if constexpr (kOp == Op::Sin)
    return between<kOp>(-kWidestAngle, kWidestAngle, a, [](Vector x) { return hn::Sin(kFull, x); });
  if constexpr (kOp == Op::Cos)
    return between<kOp>(-kWidestAngle, kWidestAngle, a, [](Vector x) { return hn::Cos(kFull, x); });
  if constexpr (kOp == Op::Sigmoid) return hn::Div(all(1), hn::Add(all(1), exponential(hn::Neg(a))));
  if constexpr (kOp == Op::Tanh) return keeping_nan(a, hn::Tanh(kFull, clamped(a, all(-10), all(10))));
  if constexpr (kOp == Op::Erf) return error_function(a);
}

template <Op kOp, class V>
HWY_INLINE V apply(V a, V b) {
  if constexpr (kOp == Op::Add) return hn::Add(a, b);
  if constexpr (kOp == Op::Sub) return hn::Sub(a, b);
  if constexpr (kOp == Op::Mul) return hn::Mul(a, b);
  if constexpr (kOp == Op::Div) return hn::Div(a, b);
  if constexpr (kOp == Op::Min) return minimum(a, b);
  if constexpr (kOp == Op::Max) return maximum(a, b);
  if constexpr (kOp == Op::Equal) return hn::IfThenElseZero(hn::Eq(a, b), all(1));
  if constexpr (kOp == Op::Less) return hn::IfThenElseZero(hn::Lt(a, b), all(1));
  if constexpr (kOp == Op::LessEqual) return hn::IfThenElseZero(hn::Le(a, b), all(1));
}

template <Op kOp>
void map(const float* a, const float* b, const float* c, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector value = hn::LoadU(kFull, a + i);
    if constexpr (kOp == Op::Select)
      value = hn::IfThenElse(hn::Eq(value, all(0)), hn::LoadU(kFull, c + i), hn::LoadU(kFull, b + i));
    else if constexpr (kOp >= Op::Add)
      value = apply<kOp>(value, hn::LoadU(kFull, b + i));
    else
      value = apply<kOp>(value);
    hn::StoreU(value, kFull, out + i);
  }
}

template <Op... kOps>
VectorFunction function_among(Op op) {
  VectorFunction found = nullptr;
  ((found = op == kOps ? map<kOps> : found), ...);
  return found;
}

inline VectorFunction function_for(Op op) {
  using enum Op;
  if (op == And || op == Or) return function_for(op == And ? Min : Max);  // Of Bools, which are 0 or 1.
  return function_among<Select, Neg, Abs, Not, Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Sigmoid,
                        Tanh, Erf, Add, Sub, Mul, Div, Min, Max, Equal, Less, LessEqual>(op);
}

template <Op kOp>
void fold_by(float identity, const float* values, int64_t rows, int64_t count, float* totals) {
  constexpr int kChains = 4;
  const Vector none = all(identity);
  for (int64_t row = 0; row < rows; ++row, values += count) {
    Vector chains[kChains] = {none, none, none, none};
    int64_t i = 0;
    for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
      EAVES_UNROLLED for (int c = 0; c < kChains; ++c) chains[c] =
          apply<kOp>(hn::LoadU(kFull, values + i + c * kLanes), chains[c]);
    }
    Vector together = apply<kOp>(apply<kOp>(chains[0], chains[1]), apply<kOp>(chains[2], chains[3]));
    for (; i + kLanes <= count; i += kLanes) together = apply<kOp>(hn::LoadU(kFull, values + i), together);

    float lanes[kLanes];
    hn::StoreU(together, kFull, lanes);
    auto total = hn::Set(Single(), identity);
    for (const float lane : lanes) total = apply<kOp>(hn::Set(Single(), lane), total);
    for (; i < count; ++i) total = apply<kOp>(hn::Set(Single(), values[i]), total);
    totals[row] = hn::GetLane(total);
  }
}

inline void fold(Op combiner, float identity, const float* values, int64_t rows, int64_t count, float* totals) {
  switch (combiner) {
    case Op::Mul: return fold_by<Op::Mul>(identity, values, rows, count, totals);
    case Op::Min: return fold_by<Op::Min>(identity, values, rows, count, totals);
    case Op::Max: return fold_by<Op::Max>(identity, values, rows, count, totals);
    default: return fold_by<Op::Add>(identity, values, rows, count, totals);
  }
}

inline void add_widened(const float* terms, double* totals, int64_t count) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(wide)))
    hn::StoreU(hn::Add(hn::LoadU(wide, totals + i), hn::PromoteTo(wide, hn::LoadU(narrow, terms + i))), wide,
               totals + i);
}

}  // namespace eaves::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
