// Operators that make a tensor from attributes and sizes, or pass one on.
#include "formats/tensorflow/lowering/call.h"

namespace eaves::tensorflow {
namespace {

/// A SavedModel's reader has given its variables their values.
Results lower_constant(const Call& call) {
  const model::Node& node = call.node();
  if (const auto* tensor = attribute_of<Tensor>(node, "value")) return {call.graph().add_constant(*tensor)};
  if (const auto* parts = attribute_of<std::vector<double>>(node, "value"); parts != nullptr && parts->size() == 2) {
    const auto scalar = [&](double part) { return scalar_of(call.graph(), Expr::real(DType::Float32, part)); };
    return {call.site().stand_in(Complex{scalar(parts->front()), scalar(parts->back())})};
  }
  if (const auto* opaque = attribute_of<model::Opaque>(node, "value")) return {call.site().stand_in(opaque->kind)};
  if (node.attributes.contains("value")) return {call.site().stand_in(describe_type(kStringCode))};
  require(!call.is("Const"), "it has no value");
  fail(ErrorKind::BadInput, "the file holds no value for this variable; freeze the graph, or give the SavedModel");
}

Results lower_identity_n(const Call& call) {
  Results results;
  for (size_t i = 0; i < call.count(); ++i) results.push_back(call.operand(i));
  return results;
}

Results lower_shape(const Call& call) {
  Results shapes;
  for (const Value* input : call.inputs())
    shapes.push_back(vector_of(call.graph(), call.dtype("out_type", DType::Int32), input->shape()));
  return shapes;
}

Results lower_size(const Call& call) {
  const Expr size = call.is("Rank") ? call.input(0)->rank() : product(call.input(0)->shape());
  return {scalar_of(call.graph(), cast(call.dtype("out_type", DType::Int32), size))};
}

Results lower_broadcast_args(const Call& call) {
  return {vector_of(call.graph(), call.input(0)->dtype(), ops::broadcast_shapes(call.sizes(0), call.sizes(1)))};
}

Results lower_fill(const Call& call) {
  Value* value = call.input(1, 0, 0);
  if (!value->constant) return {ops::broadcast(call.graph(), value, call.sizes(0))};
  return {ops::generate(call.graph(), call.sizes(0), Expr::element_of(*value->constant, 0))};
}

Results lower_filled_like(const Call& call) {
  const TensorType& type = call.input(0)->type;
  return {ops::generate(call.graph(), type.shape, Expr::integer(type.dtype, call.is("OnesLike") ? 1 : 0))};
}

Results lower_range(const Call& call) {
  Graph& graph = call.graph();
  Site& site = call.site();
  const DType dtype = call.input(0)->dtype();
  Value* start = call.scalar(0, dtype);
  Value* limit = call.scalar(1, dtype);
  Value* delta = call.scalar(2, dtype);
  const auto is = [&](const Value* value, int number) {
    return value->constant && Expr::element_of(*value->constant, 0) == Expr::integer(dtype, number);
  };
  const auto steps = [](const Expr& from, const Expr& to, const Expr& by) {
    const Expr count = is_float(by.dtype()) ? unary(Op::Ceil, (to - from) / by) : -floor_div(from - to, by);
    return max(cast(DType::Int64, count), 0);
  };
  const bool counts = !is_float(dtype) && is(start, 0) && is(delta, 1);
  const Expr count = count_of(site, counts ? limit : ops::map(graph, steps, start, limit, delta));
  Value* positions = ops::generate(graph, {count}, cast(dtype, Expr::argument(0, DType::Int64)));
  if (counts) return {positions};
  return {ops::map(
      graph, [](const Expr& i, const Expr& from, const Expr& by) { return from + i * by; }, positions, start, delta)};
}

Results lower_lin_space(const Call& call) {
  const Expr count = call.size(2);
  return {ops::indexed(call.graph(), {count}, [&](Reader& at, const Index& i) {
    const Expr first = at(call.input(0, 0, 0), {});
    const Expr step = (at(call.input(1, 0, 0), {}) - first) / cast(first.dtype(), max(count - 1, 1));
    return first + step * cast(first.dtype(), i[0]);
  })};
}

}  // namespace

std::vector<Operator> constant_operators() {
  return {
      {"BroadcastArgs", lower_broadcast_args},
      {"Const Variable VariableV2 VarHandleOp", lower_constant},
      {"Fill", lower_fill},
      {"Identity CheckNumerics DeepCopy EnsureShape PlaceholderWithDefault PreventGradient Print ReadVariableOp "
       "Snapshot StopGradient",
       [](const Call& call) { return Results{call.operand(0)}; }},
      {"IdentityN", lower_identity_n},
      {"LinSpace", lower_lin_space},
      {"Range", lower_range},
      {"Rank Size", lower_size},
      {"Shape ShapeN VariableShape", lower_shape},
      {"ZerosLike OnesLike", lower_filled_like},
  };
}

}  // namespace eaves::tensorflow
