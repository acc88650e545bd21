#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace eaves::ops {
namespace {

bool takes_logarithm(const Node& node) { return node.attributes.get<int64_t>("logarithm") != 0; }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  checked_axis(node);
  takes_logarithm(node);  // Refuses a node without the flag.
  require(is_float(node.inputs[0]->dtype()), "softmax needs floats, not {}", to_string(node.inputs[0]->dtype()));
  return {node.inputs[0]->type};
}

std::vector<Value*> decompose(Graph& graph, const Node& node) {
  Value* input = node.inputs[0];
  const DType dtype = input->dtype();
  const DType wide = accumulator_of(dtype);
  const auto shifted = [&](const Expr& x, const Expr& top) { return cast(wide, x) - cast(wide, top); };
  const auto power = [&](const Expr& x, const Expr& top) { return unary(Op::Exp, shifted(x, top)); };
  const auto share = [&](const Expr& part, const Expr& total) { return cast(dtype, part / total); };
  const auto log_share = [&](const Expr& x, const Expr& top, const Expr& total) {
    return cast(dtype, shifted(x, top) - unary(Op::Log, total));
  };

  Value* largest = reduce(graph, input, Reduction::Max, {axis_of(node)});
  Value* powers = map(graph, power, input, largest);
  Value* sum = reduce(graph, powers, Reduction::Sum, {axis_of(node)});
  return {takes_logarithm(node) ? map(graph, log_share, input, largest, sum) : map(graph, share, powers, sum)};
}

/// A maximum, a difference, a power, a sum and a quotient for each element.
Expr flops(const Node& node) { return product(node.output()->shape()) * 5; }

}  // namespace

const Primitive kSoftmax{.name = "softmax",
                         .traits = Trait::Reduction | Trait::KeepsAxes,
                         .infer = infer,
                         .decompose = decompose,
                         .flops = flops};

Value* softmax(Graph& graph, Value* input, int64_t axis, bool logarithm) {
  return graph.add_node(kSoftmax, {input}, {{"axis", axis}, {"logarithm", int64_t{logarithm}}})->output();
}

}  // namespace eaves::ops
