#include "backends/cuda/codegen/scalar_code.h"

#include <bit>
#include <cmath>

#include "backends/cuda/codegen/arguments.h"
#include "base/fail.h"
#include "ir/scalar.h"

namespace eaves::cuda {
namespace {

std::string constant_code(const Expr& constant) {
  if (constant.dtype() == DType::Bool) return constant->integer != 0 ? "true" : "false";
  if (register_type(constant) == "int" && constant->integer >= 0) return text("{}", constant->integer);
  if (!is_float(constant.dtype()))
    return text("{}({}{}ull)", register_type(constant), constant->integer < 0 ? "-" : "",
                constant->integer < 0 ? -static_cast<uint64_t>(constant->integer) : constant->integer);
  if (constant.dtype() == DType::Float64)
    return text("__longlong_as_double({:#x}ull)", std::bit_cast<uint64_t>(constant->real));
  const auto value = static_cast<float>(constant->real);
  if (std::isnormal(value) || value == 0) return text("({:.8e}f)", value);
  return text("__uint_as_float({:#x}u)", std::bit_cast<uint32_t>(value));
}

/// Whether a type's values are held in registers of a wider one.
bool is_widened(DType dtype) { return bit_width(dtype) < (is_float(dtype) ? 32 : 8); }

std::string cast_code(const Expr& cast, std::string a) {
  const DType to = cast.dtype();
  const std::string_view type = register_type(cast);
  if (to == DType::Bool) return text("({} != 0)", a);
  if (!is_float(to) && is_float(cast.operand(0).dtype()))
    a = text("saturate_to<{}>({}, {}, {})", type, a, constant_code(identity_of(Op::Max, to)),
             constant_code(identity_of(Op::Min, to)));
  return is_widened(to) ? text("widen(narrow<{}>({}({})))", stored_type(to), type, a) : text("{}({})", type, a);
}

std::string_view operator_of(Op op) {
  switch (op) {
    case Op::Add: return "+";
    case Op::Sub: return "-";
    case Op::Mul: return "*";
    case Op::Div:
    case Op::FloorDiv: return "/";
    case Op::Rem:
    case Op::Mod: return "%";
    case Op::And: return "&";
    case Op::Or: return "|";
    case Op::Xor: return "^";
    case Op::Equal: return "==";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    default: broken("not an infix operation");
  }
}

std::string float_code(const Expr& expr, std::span<const std::string> operands) {
  const auto call = [&](std::string_view function) { return text("{}({})", function, join(operands, ", ")); };
  const bool wide = expr.dtype() == DType::Float64;
  switch (expr.op()) {
    case Op::Neg: return text("-{}", operands[0]);
    case Op::Abs: return call("fabs");
    case Op::Round: return call("rint");
    case Op::Rem: return call("fmod");
    case Op::Min: return call("minimum");
    case Op::Max: return call("maximum");
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
      // Coordinates decide which element is read, so they must round as on the host: never fused into an FMA.
      if (!expr->reads_data) return call(text("__{}{}_rn", wide ? "d" : "f", to_string(expr.op())));
      [[fallthrough]];
    case Op::Div: return text("{} {} {}", operands[0], operator_of(expr.op()), operands[1]);
    default: return call(to_string(expr.op()));
  }
}

std::string integer_code(const Expr& expr, std::span<const std::string> operands) {
  const Op op = expr.op();
  // An Int64 operation is as narrow as its result and its operands all allow.
  std::string_view type = register_type(expr);
  for (const Expr& operand : expr->operands)
    if (register_type(operand) == "i64") type = "i64";
  const std::string_view unsigned_type = type == "i64" || type == "u64" ? "u64" : "u32";
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  const auto infix = [&](std::string_view as) {
    return text("{}({}({}) {} {}({}))", type, as, a, operator_of(op), as, b);
  };
  const auto call = [&](std::string_view function) { return text("{}<{}>({}, {})", function, type, a, b); };
  const bool positive = expr.operand(0)->range.min >= 0 && expr->operands.back()->range.min > 0;
  switch (op) {
    case Op::Not: return text("{}{}", expr.dtype() == DType::Bool ? "!" : "~", a);
    case Op::Neg: return text("{}(0 - {}({}))", type, unsigned_type, a);
    case Op::Abs: return text("{0}({2} < 0 ? 0 - {1}({2}) : {1}({2}))", type, unsigned_type, a);
    case Op::Min: return call("minimum");
    case Op::Max: return call("maximum");
    case Op::Div: return positive ? infix(unsigned_type) : call("quotient");
    case Op::Rem: return positive ? infix(unsigned_type) : call("remainder_of");
    case Op::FloorDiv: return positive ? infix(unsigned_type) : call("floor_quotient");
    case Op::Mod: return positive ? infix(unsigned_type) : call("floor_remainder");
    // Data must wrap. Indices cannot overflow, and saying so lets the compiler fold them into addresses.
    default: return infix(expr->reads_data ? unsigned_type : type);
  }
}

}  // namespace

std::string_view register_type(const Expr& expr) {
  if (expr.dtype() == DType::Bool) return "bool";
  if (is_widened(expr.dtype())) return is_float(expr.dtype()) ? "float" : "int";
  if (expr.dtype() == DType::Int64 && expr->range.within(-kMaxSize, kMaxSize)) return "int";
  return stored_type(expr.dtype());
}

std::string scalar_code(const Expr& expr, std::span<const std::string> operands) {
  if (expr.op() == Op::Constant) return constant_code(expr);
  if (expr.op() == Op::Cast) return cast_code(expr, operands[0]);
  if (expr.op() == Op::Select) return text("{} ? {} : {}", operands[0], operands[1], operands[2]);
  if (is_comparison(expr.op())) return text("{} {} {}", operands[0], operator_of(expr.op()), operands[1]);
  return is_float(expr.dtype()) ? float_code(expr, operands) : integer_code(expr, operands);
}

std::string combine_code(Op combiner, const Expr& like, const std::string& a, const std::string& b) {
  const Expr step = binary(combiner, Expr::argument(0, like.dtype()), Expr::argument(1, like.dtype()));
  return scalar_code(step, std::array{a, b});
}

}  // namespace eaves::cuda
