#include "ops/movement.h"
#include "ops/reduce/reduction.h"

namespace eaves::ops {
namespace {

bool wants_last(const Node& node) { return node.attributes.get<int64_t>("last") != 0; }

Expr assumption(const Node& node) { return less(0, node.inputs[0]->shape()[axis_of(node)]); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const int64_t axis = checked_axis(node);
  wants_last(node);  // Refuses a node without the flag.
  require(is_extremum(reduction_of(node)), "only a min or a max has a position");
  require(possibly(assumption(node)), "axis {} is empty, so it has no min or max to find", axis);
  Shape shape = node.inputs[0]->shape();
  shape[axis] = 1;
  return {{DType::Int64, shape}};
}

/// Two passes: one finds the extremum, and one its place. As in NumPy, NaN beats every number.
Expr element(const Node& node, const Index& index, Operands& operands) {
  const Value& input = *node.inputs[0];
  const Expr& extent = input.shape()[axis_of(node)];
  const auto at = [&](const Index& k) {
    Index source = index;
    source[axis_of(node)] = k[0];
    return operands.load(0, source);
  };
  const Expr best = operands.reduce(combiner_of(reduction_of(node), input.dtype()), {extent}, at);
  const bool last = wants_last(node);
  return operands.reduce(last ? Op::Max : Op::Min, {extent}, [&](const Index& k) {
    const Expr value = at(k);
    const Expr is_nan = is_float(input.dtype()) ? !equal(value, value) : Expr::boolean(false);
    return select(equal(value, best) | is_nan, k[0], last ? Expr(0) : extent - 1);
  });
}

}  // namespace

const Primitive kArgReduce{.name = "arg_reduce",
                           .traits = Trait::Reduction | Trait::KeepsAxes,
                           .infer = infer,
                           .assumption = assumption,
                           .element = element,
                           .flops = reduction_flops};

Value* arg_reduce(Graph& graph, Value* input, Reduction reduction, int64_t axis, bool last) {
  Attributes attributes{kReduction.entry(reduction), {"axis", axis}, {"last", int64_t{last}}};
  return graph.add_node(kArgReduce, {input}, std::move(attributes))->output();
}

}  // namespace eaves::ops
