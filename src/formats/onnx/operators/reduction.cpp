#include <algorithm>
#include <cmath>

#include "formats/onnx/lowering/call.h"
#include "formats/onnx/lowering/idioms.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace eaves::onnx {
namespace {

using ops::Reduction;

/// Reduces along ascending axes, and keeps them. There may be none.
using Reducer = Value* (*)(Graph& graph, Value* input, const Dims& axes);

template <Reduction kReduction>
Value* plain(Graph& graph, Value* input, const Dims& axes) {
  return axes.empty() ? input : ops::reduce(graph, input, kReduction, axes);
}

constexpr Reducer kSum = plain<Reduction::Sum>;

/// A floating-point type wide enough for roots and logarithms of the element.
Expr as_real(const Expr& x) { return is_float(x.dtype()) ? widened(x) : cast(DType::Float64, x); }

Value* finish(Graph& graph, Op op, Value* sums, DType dtype) {
  return ops::map(graph, [&](const Expr& total) { return cast(dtype, unary(op, total)); }, sums);
}

Value* l1(Graph& graph, Value* input, const Dims& axes) {
  return kSum(graph, ops::map(graph, [](const Expr& x) { return unary(Op::Abs, x); }, input), axes);
}

Value* sum_square(Graph& graph, Value* input, const Dims& axes) {
  Value* squares = ops::map(graph, [](const Expr& x) { return widened(x) * widened(x); }, input);
  return converted(graph, kSum(graph, squares, axes), input->dtype());
}

Value* l2(Graph& graph, Value* input, const Dims& axes) {
  Value* squares = ops::map(graph, [](const Expr& x) { return as_real(x) * as_real(x); }, input);
  return finish(graph, Op::Sqrt, kSum(graph, squares, axes), input->dtype());
}

Value* log_sum(Graph& graph, Value* input, const Dims& axes) {
  return finish(graph, Op::Log, kSum(graph, ops::map(graph, as_real, input), axes), input->dtype());
}

Value* log_sum_exp(Graph& graph, Value* input, const Dims& axes) {
  // Subtracting the largest element avoids overflow. An infinite one would give NaN instead.
  const auto finite = [](const Expr& x) { return select(less(unary(Op::Abs, as_real(x)), HUGE_VAL), as_real(x), 0); };
  Value* offset = ops::map(graph, finite, plain<Reduction::Max>(graph, input, axes));
  Value* powers =
      ops::map(graph, [](const Expr& x, const Expr& m) { return unary(Op::Exp, as_real(x) - m); }, input, offset);
  return ops::map(
      graph, [&](const Expr& total, const Expr& m) { return cast(input->dtype(), unary(Op::Log, total) + m); },
      kSum(graph, powers, axes), offset);
}

Value* keeping_or_not(const Call& call, Value* result, const Dims& axes) {
  return call.flag("keepdims") ? result : without_axes(call.graph(), result, axes);
}

/// Where only the run knows the axes, each becomes two: one that is kept and one that is reduced. One of them has
/// size 1.
Value* reduce_by_pairs(const Call& call, Reducer reducer, Value* input, const Shape& axes) {
  Shape pairs;
  Shape kept;
  Dims reduced;
  for (int axis = 0; axis < input->rank(); ++axis) {
    kept.push_back(select(is_among(axes, axis), 1, input->shape()[axis]));
    pairs.insert(pairs.end(), {kept.back(), select(is_among(axes, axis), input->shape()[axis], 1)});
    reduced.push_back(2 * axis + 1);
  }
  Value* result = reducer(call.graph(), reshaped(call.graph(), input, pairs), reduced);
  return reshaped(call.graph(), result, call.flag("keepdims") ? kept : without(kept, axes));
}

Lowering reduce_with(Reducer reducer) {
  return [reducer](const Call& call) -> Results {
    Value* input = call.input("data");
    const Shape given = call.symbolic_axes("axes", input->rank());
    std::optional<Dims> axes = static_dims(given);
    if (!axes) return {reduce_by_pairs(call, reducer, input, given)};
    if (axes->empty() && !call.flag("noop_with_empty_axes")) axes = axis_range(0, input->rank());
    std::ranges::sort(*axes);
    return {keeping_or_not(call, reducer(call.graph(), input, *axes), *axes)};
  };
}

template <Reduction kReduction>
Results lower_arg_reduce(const Call& call) {
  Value* input = call.input("data");
  const int64_t axis = call.axis("axis", input->rank());
  Value* positions = ops::arg_reduce(call.graph(), input, kReduction, axis, call.flag("select_last_index"));
  return {keeping_or_not(call, positions, {axis})};
}

}  // namespace

std::vector<Operator> reduction_operators() {
  std::vector<Operator> operators = {
      {"ArgMax", 1, "data", "axis=0 keepdims=1 select_last_index=0", lower_arg_reduce<Reduction::Max>},
      {"ArgMin", 1, "data", "axis=0 keepdims=1 select_last_index=0", lower_arg_reduce<Reduction::Min>},
  };
  const auto add = [&](std::string_view name, int axes_are_input_since, Reducer reducer) {
    operators.push_back({name, 1, "data", "axes keepdims=1", reduce_with(reducer)});
    operators.push_back(
        {name, axes_are_input_since, "data axes?", "keepdims=1 noop_with_empty_axes=0", reduce_with(reducer)});
  };
  add("ReduceL1", 18, l1);
  add("ReduceL2", 18, l2);
  add("ReduceLogSum", 18, log_sum);
  add("ReduceLogSumExp", 18, log_sum_exp);
  add("ReduceMax", 18, plain<Reduction::Max>);
  add("ReduceMean", 18, plain<Reduction::Mean>);
  add("ReduceMin", 18, plain<Reduction::Min>);
  add("ReduceProd", 18, plain<Reduction::Product>);
  add("ReduceSum", 13, kSum);
  add("ReduceSumSquare", 18, sum_square);
  return operators;
}

}  // namespace eaves::onnx
