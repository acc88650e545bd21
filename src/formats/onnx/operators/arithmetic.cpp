// Arithmetic, comparisons and logic on several operands, which broadcast.
#include "base/elements.h"
#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"

namespace eaves::onnx {
namespace {

template <Op kOp>
Expr plain(const Expr& a, const Expr& b) {
  return binary(kOp, a, b);
}

template <Op kOp>
Expr mirrored(const Expr& a, const Expr& b) {
  return binary(kOp, b, a);
}

/// The remainder with the divisor's sign.
Expr modulo(const Expr& a, const Expr& b) {
  if (!is_float(a.dtype())) return floor_mod(a, b);
  const Expr rest = binary(Op::Rem, a, b);
  return select((less(rest, 0) & less(0, b)) | (less(0, rest) & less(b, 0)), rest + b, rest);
}

Results lower_mod(const Call& call) { return each_pair(call.flag("fmod") ? plain<Op::Rem> : modulo)(call); }

/// The exponent may have another type. The result has the base's.
Results lower_pow(const Call& call) {
  const auto power = [](const Expr& x, const Expr& y) {
    const DType dtype = is_float(x.dtype()) ? working_type(x.dtype()) : DType::Float64;
    const Expr exact = binary(Op::Pow, cast(dtype, x), cast(dtype, y));
    if (is_float(x.dtype()) || is_float(y.dtype())) return cast(x.dtype(), exact);
    // A device's pow may fall just short of a whole number.
    return cast(x.dtype(), select(less(y, 0), exact, unary(Op::Round, exact)));
  };
  Value* base = call.input("X");
  return {ops::map(call.graph(), power, base, aligned_by_axis(call, call.input("Y"), base->rank()))};
}

/// Multiplies or divides by a power of two for each bit of the amount.
template <bool kLeft>
Expr shifted(const Expr& x, const Expr& amount) {
  const int width = bit_width(x.dtype());
  Expr result = x;
  for (int bits = 1; bits < width; bits *= 2) {
    const Expr factor = int64_t{1} << bits;
    result = select(equal(amount & bits, 0), result, kLeft ? result * factor : floor_div(result, factor));
  }
  const Expr fill = kLeft ? Expr(0) : select(less(x, 0), Expr::integer(x.dtype(), -1), 0);
  return select(in_bounds(amount, width), result, fill);
}

Results lower_bit_shift(const Call& call) {
  require(call.has("direction"), "it lacks its attribute 'direction'");
  return each_pair(call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? shifted<true> : shifted<false>)(call);
}

Expr combine_arguments(const Call& call, Op op, Expr (*prepare)(const Expr&)) {
  require_one_type(call.inputs());
  const auto argument = [&](int slot) { return prepare(Expr::argument(slot, call.inputs().front()->dtype())); };
  Expr combined = argument(0);
  for (int slot = 1; slot < std::ssize(call.inputs()); ++slot) combined = binary(op, combined, argument(slot));
  return combined;
}

template <Op kOp>
Results lower_variadic(const Call& call) {
  const Expr combined = combine_arguments(call, kOp, [](const Expr& x) { return x; });
  return {ops::elementwise(call.graph(), call.inputs(), combined)};
}

Results lower_mean(const Call& call) {
  const Expr mean = combine_arguments(call, Op::Add, widened) / call.inputs().size();
  return {ops::elementwise(call.graph(), call.inputs(), cast(call.floats("inputs")->dtype(), mean))};
}

/// The node that makes a value, if it applies just this operation.
const Node* maker_of(const Value* value, Op op) {
  const Node* node = value->producer;
  return node != nullptr && node->is(ops::kElementwise) && ops::function_of(*node).op() == op ? node : nullptr;
}

bool asks_if_negative(const Value* condition, const Value* x) {
  const Node* less = maker_of(condition, Op::Less);
  if (less == nullptr || less->inputs[0] != x || ops::function_of(*less).operand(0)->slot != 0) return false;
  const std::optional<Tensor>& bound = less->inputs.back()->constant;
  return bound && reals_of(*bound) == std::vector{0.0};
}

/// PyTorch exports atan2(y, x) as Where(x < 0, ..., Atan(y / x)). Returns that division, if these operands are such.
const Node* slope_of_angle(const Value* condition, const Value* otherwise) {
  const Node* angle = maker_of(otherwise, Op::Atan);
  const Node* slope = angle != nullptr ? maker_of(angle->inputs[0], Op::Div) : nullptr;
  return slope != nullptr && asks_if_negative(condition, slope->inputs.back()) ? slope : nullptr;
}

Results lower_where(const Call& call) {
  require_one_type(std::span(call.inputs()).subspan(1));
  const auto where = [](const Expr& condition, const Expr& x, const Expr& y) { return select(condition, x, y); };
  Value* chosen = ops::map(call.graph(), where, call.input("condition"), call.input("X"), call.input("Y"));
  const Node* slope = slope_of_angle(call.input("condition"), call.input("Y"));
  if (slope == nullptr) return {chosen};

  // The export is NaN at the origin, where atan2 is 0. The phase of a silent sound lands there by a chance of rounding.
  const auto mended = [](const Expr& angle, const Expr& y, const Expr& x) {
    return select(equal(y, 0) & equal(x, 0), 0, angle);
  };
  return {ops::map(call.graph(), mended, chosen, slope->inputs.front(), slope->inputs.back())};
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      {"Add", 6, "A B", "axis broadcast", each_pair(plain<Op::Add>)},
      {"Add", 7, "A B", "", each_pair(plain<Op::Add>)},
      {"And", 1, "A B", "axis broadcast", each_pair(plain<Op::And>)},
      {"And", 7, "A B", "", each_pair(plain<Op::And>)},
      {"BitShift", 11, "X Y", "direction", lower_bit_shift},
      {"BitwiseAnd", 18, "A B", "", each_pair(plain<Op::And>)},
      {"BitwiseOr", 18, "A B", "", each_pair(plain<Op::Or>)},
      {"BitwiseXor", 18, "A B", "", each_pair(plain<Op::Xor>)},
      {"Div", 6, "A B", "axis broadcast", each_pair(plain<Op::Div>)},
      {"Div", 7, "A B", "", each_pair(plain<Op::Div>)},
      {"Equal", 1, "A B", "axis broadcast", each_pair(plain<Op::Equal>)},
      {"Equal", 7, "A B", "", each_pair(plain<Op::Equal>)},
      {"Greater", 1, "A B", "axis broadcast", each_pair(mirrored<Op::Less>)},
      {"Greater", 7, "A B", "", each_pair(mirrored<Op::Less>)},
      {"GreaterOrEqual", 12, "A B", "", each_pair(mirrored<Op::LessEqual>)},
      {"Less", 1, "A B", "axis broadcast", each_pair(plain<Op::Less>)},
      {"Less", 7, "A B", "", each_pair(plain<Op::Less>)},
      {"LessOrEqual", 12, "A B", "", each_pair(plain<Op::LessEqual>)},
      {"Max", 6, "inputs*", "", lower_variadic<Op::Max>},
      {"Mean", 6, "inputs*", "", lower_mean},
      {"Min", 6, "inputs*", "", lower_variadic<Op::Min>},
      {"Mod", 10, "A B", "fmod=0", lower_mod},
      {"Mul", 6, "A B", "axis broadcast", each_pair(plain<Op::Mul>)},
      {"Mul", 7, "A B", "", each_pair(plain<Op::Mul>)},
      {"Or", 1, "A B", "axis broadcast", each_pair(plain<Op::Or>)},
      {"Or", 7, "A B", "", each_pair(plain<Op::Or>)},
      {"Pow", 1, "X Y", "axis broadcast", lower_pow},
      {"Pow", 7, "X Y", "", lower_pow},
      {"Sub", 6, "A B", "axis broadcast", each_pair(plain<Op::Sub>)},
      {"Sub", 7, "A B", "", each_pair(plain<Op::Sub>)},
      {"Sum", 6, "inputs*", "", lower_variadic<Op::Add>},
      {"Where", 9, "condition X Y", "", lower_where},
      {"Xor", 1, "A B", "axis broadcast", each_pair(plain<Op::Xor>)},
      {"Xor", 7, "A B", "", each_pair(plain<Op::Xor>)},
  };
}

}  // namespace eaves::onnx
