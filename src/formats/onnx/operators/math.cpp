// Functions of one operand.
#include <cmath>

#include "formats/common/formulas.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/bit_cast.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

using namespace formulas;

Results lower_is_inf(const Call& call) {
  const auto is_inf = [&](const Expr& x) {
    return (Expr::boolean(call.flag("detect_positive")) & equal(x, HUGE_VAL)) |
           (Expr::boolean(call.flag("detect_negative")) & equal(x, -HUGE_VAL));
  };
  return {ops::map(call.graph(), is_inf, call.floats("X"))};
}

Results lower_bit_cast(const Call& call) {
  return {ops::bit_cast(call.graph(), call.input("input"), call.dtype("to"))};
}

}  // namespace

std::vector<Operator> math_operators() {
  return {
      {"Abs", 6, "X", "", each_element(plain<Op::Abs>)},
      {"Acos", 7, "input", "", each_real(acos)},
      {"Acosh", 9, "input", "", each_real(acosh)},
      {"Asin", 7, "input", "", each_real(asin)},
      {"Asinh", 9, "input", "", each_real(asinh)},
      {"Atan", 7, "input", "", each_element(plain<Op::Atan>)},
      {"Atanh", 9, "input", "", each_real(atanh)},
      {"BitCast", 26, "input", "to", lower_bit_cast, kOnHost},
      {"BitwiseNot", 18, "X", "", each_element(plain<Op::Not>)},
      {"Ceil", 6, "X", "", each_element(plain<Op::Ceil>)},
      {"Cos", 7, "input", "", each_element(plain<Op::Cos>)},
      {"Cosh", 9, "input", "", each_real(cosh)},
      {"Erf", 9, "input", "", each_element(plain<Op::Erf>)},
      {"Exp", 6, "input", "", each_element(plain<Op::Exp>)},
      {"Expm1", 29, "input", "", each_element(plain<Op::Expm1>)},
      {"Floor", 6, "X", "", each_element(plain<Op::Floor>)},
      {"IsInf", 10, "X", "detect_negative=1 detect_positive=1", lower_is_inf},
      {"IsNaN", 9, "X", "", each_element(is_nan)},
      {"Log", 6, "input", "", each_element(plain<Op::Log>)},
      {"Log1p", 29, "input", "", each_element(plain<Op::Log1p>)},
      {"Neg", 6, "X", "", each_element(plain<Op::Neg>)},
      {"Not", 1, "X", "", each_element(plain<Op::Not>)},
      {"Reciprocal", 6, "X", "", each_real(reciprocal)},
      {"Round", 11, "X", "", each_element(plain<Op::Round>)},
      {"Sign", 9, "input", "", each_element(sign)},
      {"Sin", 7, "input", "", each_element(plain<Op::Sin>)},
      {"Sinh", 9, "input", "", each_real(sinh)},
      {"Sqrt", 6, "X", "", each_element(plain<Op::Sqrt>)},
      {"Tan", 7, "input", "", each_real(tan)},
      {"Tanh", 6, "input", "", each_element(plain<Op::Tanh>)},
  };
}

}  // namespace eaves::onnx
