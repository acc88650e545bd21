// Elementwise functions, reductions and matrix products.
#include <cmath>

#include "formats/common/einsum.h"
#include "formats/common/formulas.h"
#include "formats/tensorflow/lowering/call.h"
#include "ops/bit_cast.h"
#include "ops/matmul.h"
#include "ops/ordering.h"
#include "ops/reduce.h"

namespace eaves::tensorflow {
namespace {

using namespace formulas;
using ops::Reduction;
using X = const Expr&;

Lowering each(Expr (*formula)(X)) {
  return [formula](const Call& call) -> Results {
    // Several steps would each round to a 16-bit type.
    const auto in_working_type = [&](X x) {
      const Expr narrow = formula(x);
      const bool is_one_step = std::ranges::all_of(narrow->operands, [](X part) { return part->operands.empty(); });
      return is_one_step ? narrow : cast(narrow.dtype(), formula(widened(x)));
    };
    return {ops::map(call.graph(), in_working_type, call.input(0))};
  };
}

Lowering each(Expr (*formula)(X, X)) {
  return [formula](const Call& call) -> Results {
    require_one_type(call.inputs());
    return {ops::map(call.graph(), formula, call.input(0), call.input(1))};
  };
}

template <Op kOp>
Expr pairwise(X a, X b) {
  return binary(kOp, a, b);
}

Expr magnitude(X x) { return unary(Op::Abs, x); }
Expr exp(X x) { return unary(Op::Exp, x); }
Expr sqrt(X x) { return unary(Op::Sqrt, x); }
template <Op kOp>
Expr rounded(X x) {
  return is_float(x.dtype()) ? unary(kOp, x) : x;
}

Expr selu(X x) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  return select(less(x, 0), unary(Op::Expm1, x) * (kScale * kAlpha), x * kScale);
}

Expr atan2(X y, X x) {
  const Expr slope = select(equal(y, 0), 0, select(equal(magnitude(x), magnitude(y)), 1, magnitude(y / x)));
  const Expr acute = unary(Op::Atan, slope);
  return with_sign_of(y, select(less(x, 0), std::numbers::pi - acute, acute));
}

Expr floored_quotient(X a, X b) { return is_float(a.dtype()) ? unary(Op::Floor, a / b) : floor_div(a, b); }

Expr floored_remainder(X a, X b) {
  if (!is_float(a.dtype())) return floor_mod(a, b);
  const Expr rest = binary(Op::Rem, a, b);
  return select((!equal(rest, 0)) & binary(Op::Xor, less(rest, 0), less(b, 0)), rest + b, rest);
}

Expr truncated_quotient(X a, X b) {
  return is_float(a.dtype()) ? with_sign_of(a / b, unary(Op::Floor, magnitude(a / b))) : a / b;
}

/// Integers by repeated squaring. Beyond an exponent of 63 only 0, 1 and -1 do not overflow.
Expr power(X base, X exponent) {
  if (is_float(base.dtype())) return binary(Op::Pow, base, exponent);
  const Expr bits = select(less(exponent, 64), exponent, 62 + (exponent & 1));
  Expr result = Expr::integer(base.dtype(), 1);
  Expr square = base;
  for (int bit = 1; bit < 64; bit *= 2, square = square * square)
    result = result * select(equal(bits & bit, 0), 1, square);
  return result;
}

Expr shift_factor(X bits) { return power(Expr::integer(bits.dtype(), 2), clamp(bits, 0, bit_width(bits.dtype()) - 1)); }

/// In two halves, since the largest factor is negative in a signed type.
Expr shifted_right(X x, X amount) {
  const Expr bits = clamp(amount, 0, bit_width(x.dtype()) - 1);
  return floor_div(floor_div(x, shift_factor(bits / 2)), shift_factor(bits - bits / 2));
}

Results lower_leaky_relu(const Call& call) {
  return {ops::map(call.graph(), [&](X x) { return leaky_relu(x, call.real("alpha", 0.2F)); }, call.input(0))};
}

Results lower_add_n(const Call& call) {
  Value* total = nullptr;
  for (Value* term : call.inputs()) total = sum(call.graph(), total, term);
  return {total};
}

/// Whether `condition` is the result of `a < b`.
bool compares(const Value* condition, const Value* a, const Value* b) {
  const Node* node = condition->producer;
  if (node == nullptr || !node->is(ops::kElementwise)) return false;
  const Expr& test = ops::function_of(*node);
  const auto is = [&](X side, const Value* value) {
    return side.op() == Op::Argument && node->inputs[side->slot] == value;
  };
  return test.op() == Op::Less && is(test.operand(0), a) && is(test.operand(1), b);
}

Results lower_select(const Call& call) {
  Graph& graph = call.graph();
  Value* condition = call.input(0);
  Value* a = call.input(1);
  Value* b = call.input(2);
  // Detectors clip a count this way. As a minimum, it shows its bound.
  if (!is_float(a->dtype()) && compares(condition, a, b)) return {ops::map(graph, pairwise<Op::Min>, a, b)};
  if (call.is("Select") && condition->rank() == 1 && a->rank() > 1) condition = along(graph, condition, 0, a->rank());
  return {ops::map(graph, [](X c, X x, X y) { return select(c, x, y); }, condition, a, b)};
}

Results lower_clip(const Call& call) {
  return {ops::map(
      call.graph(), [](X x, X low, X high) { return max(min(x, high), low); }, call.input(0), call.input(1),
      call.input(2))};
}

Lowering reducing(Reduction reduction) {
  return [reduction](const Call& call) -> Results {
    Graph& graph = call.graph();
    const bool is_norm = call.is("EuclideanNorm");
    Value* input = is_norm ? ops::map(graph, [](X x) { return x * x; }, call.input(0)) : call.input(0);
    std::set<int64_t> distinct;
    for (const int64_t axis : call.constants(1)) distinct.insert(checked_axis(axis, input->rank()));
    const Dims axes(distinct.begin(), distinct.end());
    Value* result = axes.empty() ? input : ops::reduce(graph, input, reduction, axes);
    if (is_norm) result = ops::map(graph, sqrt, result);
    return {call.flag("keep_dims") ? result : without_axes(graph, result, axes)};
  };
}

Lowering locating(Reduction reduction) {
  return [reduction](const Call& call) -> Results {
    Graph& graph = call.graph();
    const int64_t axis = call.axis(1, call.input(0)->rank());
    Value* positions = without_axes(graph, ops::arg_reduce(graph, call.input(0), reduction, axis, false), {axis});
    return {converted(graph, positions, call.dtype("output_type", DType::Int64))};
  };
}

Lowering cumulating(Op combiner) {
  return [combiner](const Call& call) -> Results {
    Graph& graph = call.graph();
    Value* line = call.input(0);
    const int64_t axis = call.axis(1, line->rank());
    if (call.flag("reverse")) line = flipped(graph, line, axis);
    line = ops::cumulate(graph, line, combiner, axis);
    if (call.flag("exclusive")) {
      const Shape none(line->rank());
      line = ops::pad(graph, line, with_axis(none, axis, 1), with_axis(none, axis, -1), ops::PadMode::Constant,
                      scalar_of(graph, identity_of(combiner, line->dtype())));
    }
    return {call.flag("reverse") ? flipped(graph, line, axis) : line};
  };
}

Results lower_l2_loss(const Call& call) {
  Graph& graph = call.graph();
  Value* halves = ops::map(graph, [](X x) { return x * x * 0.5; }, call.input(0));
  Value* line = reshaped(graph, halves, {product(halves->shape())});
  return {reshaped(graph, ops::reduce(graph, line, Reduction::Sum, {0}), {})};
}

Results lower_softmax(const Call& call) {
  Value* input = call.input(0, 1);
  return {ops::softmax(call.graph(), input, input->rank() - 1, call.is("LogSoftmax"))};
}

Results lower_cross_entropy(const Call& call) {
  Graph& graph = call.graph();
  Value* logarithms = ops::softmax(graph, call.input(0, 2, 2), 1, true);
  const Shape& shape = logarithms->shape();
  Value* labels = call.input(1);
  if (labels->rank() == 1)
    return {ops::indexed(graph, {shape[0]}, [&](Reader& at, const Index& i) {
      return -at(logarithms, {i[0], cast(DType::Int64, at(labels, i))});
    })};
  Value* terms = ops::map(graph, [](X label, X logarithm) { return -label * logarithm; }, labels, logarithms);
  return {without_axes(graph, ops::reduce(graph, terms, Reduction::Sum, {1}), {1})};
}

Results lower_einsum(const Call& call) {
  return {einsum(call.graph(), std::string(call.string("equation")), call.inputs())};
}

Results lower_matmul(const Call& call) {
  const auto operand = [&](size_t position) {
    return converted(call.graph(), call.input(position, 2), call.dtype("Tout", call.input(position)->dtype()));
  };
  Value* a = operand(0);
  if (call.flag("transpose_a") || call.flag("adj_x"))
    a = with_axis_moved(call.graph(), a, a->rank() - 1, a->rank() - 2);
  return {ops::matmul(call.graph(), a, operand(1), nullptr, call.flag("transpose_b") || call.flag("adj_y"))};
}

Results lower_bit_cast(const Call& call) {
  if (bit_width(call.dtype("type")) != bit_width(call.input(0)->dtype()))
    fail(ErrorKind::Unsupported, "its types must have one width");
  return {ops::bit_cast(call.graph(), call.input(0), call.dtype("type"))};
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      {"Abs", each(magnitude)},
      {"Acos", each(formulas::acos)},
      {"Acosh", each(formulas::acosh)},
      {"Add AddV2", each(pairwise<Op::Add>)},
      {"AddN AccumulateNV2", lower_add_n},
      {"All Min", reducing(Reduction::Min)},
      {"Any Max", reducing(Reduction::Max)},
      {"ArgMax", locating(Reduction::Max)},
      {"ArgMin", locating(Reduction::Min)},
      {"Asin", each(formulas::asin)},
      {"Asinh", each(formulas::asinh)},
      {"Atan", each(plain<Op::Atan>)},
      {"Atan2", each(atan2)},
      {"Atanh", each(formulas::atanh)},
      {"Bitcast", lower_bit_cast},
      {"BitwiseXor", each(pairwise<Op::Xor>)},
      {"Cast", [](const Call& call) { return Results{converted(call.graph(), call.input(0), call.dtype("DstT"))}; }},
      {"Ceil", each(rounded<Op::Ceil>)},
      {"ClipByValue", lower_clip},
      {"Cos", each(plain<Op::Cos>)},
      {"Cosh", each(formulas::cosh)},
      {"Cumprod", cumulating(Op::Mul)},
      {"Cumsum", cumulating(Op::Add)},
      {"Div RealDiv", each(pairwise<Op::Div>)},
      {"DivNoNan", each([](X a, X b) { return select(equal(b, 0), 0, a / b); })},
      {"Einsum", lower_einsum},
      {"Elu", each([](X x) { return elu(x, 1); })},
      {"Equal", each(pairwise<Op::Equal>)},
      {"Erf", each(plain<Op::Erf>)},
      {"Erfc", each([](X x) { return 1 - unary(Op::Erf, x); })},
      {"Exp", each(exp)},
      {"Expm1", each(plain<Op::Expm1>)},
      {"Floor", each(rounded<Op::Floor>)},
      {"FloorDiv", each(floored_quotient)},
      {"FloorMod", each(floored_remainder)},
      {"Greater", each([](X a, X b) { return less(b, a); })},
      {"GreaterEqual", each([](X a, X b) { return less_equal(b, a); })},
      {"Inv Reciprocal", each(reciprocal)},
      {"IsFinite", each([](X x) { return less(magnitude(x), HUGE_VAL); })},
      {"IsInf", each([](X x) { return equal(magnitude(x), HUGE_VAL); })},
      {"IsNan", each(is_nan)},
      {"L2Loss", lower_l2_loss},
      {"LeakyRelu", lower_leaky_relu},
      {"LeftShift", each([](X x, X bits) { return x * shift_factor(bits); })},
      {"Less", each(pairwise<Op::Less>)},
      {"LessEqual", each(pairwise<Op::LessEqual>)},
      {"Log", each(plain<Op::Log>)},
      {"Log1p", each(plain<Op::Log1p>)},
      {"LogicalAnd BitwiseAnd", each(pairwise<Op::And>)},
      {"LogicalNot Invert", each(plain<Op::Not>)},
      {"LogicalOr BitwiseOr", each(pairwise<Op::Or>)},
      {"MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", lower_matmul},
      {"Maximum", each(pairwise<Op::Max>)},
      {"Mean", reducing(Reduction::Mean)},
      {"Minimum", each(pairwise<Op::Min>)},
      {"Mod TruncateMod", each(pairwise<Op::Rem>)},
      {"Mul", each(pairwise<Op::Mul>)},
      {"MulNoNan", each([](X a, X b) { return select(equal(b, 0), 0, a * b); })},
      {"Neg", each(plain<Op::Neg>)},
      {"NotEqual", each([](X a, X b) { return !equal(a, b); })},
      {"Pow", each(power)},
      {"Prod", reducing(Reduction::Product)},
      {"Relu", each([](X x) { return max(x, 0); })},
      {"Relu6",
       [](const Call& call) {
         return Results{ops::map(call.graph(), [](X x) { return clamp(x, 0, 6); }, call.input(0))};
       }},
      {"RightShift", each(shifted_right)},
      {"Rint Round", each(rounded<Op::Round>)},
      {"Rsqrt", each([](X x) { return 1 / sqrt(x); })},
      {"Select SelectV2", lower_select},
      {"Selu", each(selu)},
      {"Sigmoid", each(plain<Op::Sigmoid>)},
      {"Sign", each(sign)},
      {"Sin", each(plain<Op::Sin>)},
      {"Sinh", each(formulas::sinh)},
      {"Softmax LogSoftmax", lower_softmax},
      {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", lower_cross_entropy, "loss backprop"},
      {"Softplus", each(softplus)},
      {"Softsign", each(softsign)},
      {"Sqrt", each(sqrt)},
      {"Square", each([](X x) { return x * x; })},
      {"SquaredDifference", each([](X a, X b) { return (a - b) * (a - b); })},
      {"Sub", each(pairwise<Op::Sub>)},
      {"Sum EuclideanNorm", reducing(Reduction::Sum)},
      {"Tan", each(formulas::tan)},
      {"Tanh", each(plain<Op::Tanh>)},
      {"TruncateDiv", each(truncated_quotient)},
      {"Xdivy", each([](X a, X b) { return select(equal(a, 0), 0, a / b); })},
      {"Xlog1py", each([](X a, X b) { return select(equal(a, 0), 0, a * unary(Op::Log1p, b)); })},
      {"Xlogy", each([](X a, X b) { return select(equal(a, 0), 0, a * unary(Op::Log, b)); })},
  };
}

}  // namespace eaves::tensorflow
