#include "ops/checks.h"
#include "ops/host/lines.h"
#include "ops/indexed.h"
#include "ops/movement.h"
#include "ops/ordering.h"

namespace eaves::ops {
namespace {

Op combiner_of(const Node& node) {
  return choice_attribute(node, "combiner", std::array{to_string(Op::Add), to_string(Op::Mul)}) == 0 ? Op::Add
                                                                                                     : Op::Mul;
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  checked_axis(node);
  combiner_of(node);  // Refuses any other.
  return {node.inputs[0]->type};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const int64_t axis = axis_of(node);
  const DType dtype = node.output()->dtype();
  return cast(dtype, operands.reduce(combiner_of(node), {node.output()->shape()[axis]}, [&](const Index& k) {
    const Expr term = cast(accumulator_of(dtype), operands.load(0, with_axis(index, axis, k[0])));
    return select(less_equal(k[0], index[axis]), term, identity_of(combiner_of(node), term.dtype()));
  }));
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor& input = inputs[0];
  const Op combiner = combiner_of(node);
  const DType working = is_float(input.dtype()) ? DType::Float64 : input.dtype();
  const Lines lines = Lines::of(input.shape(), axis_of(node));
  Tensor result(input.dtype(), input.shape());
  for (int64_t line = 0; line < lines.count; ++line) {
    Scalar total{};
    for (int64_t k = 0; k < lines.length; ++k) {
      const Scalar term = read_scalar(input, lines.at(line, k));
      total = k == 0 ? term : apply(combiner, working, total, term);
      write_scalar(result, lines.at(line, k), total);
    }
  }
  return {result};
}

Expr flops(const Node& node) { return product(node.output()->shape()); }

}  // namespace

const Primitive kCumulate{.name = "cumulate",
                          .traits = Trait::Reduction,
                          .infer = infer,
                          .element = element,
                          .evaluate = run,
                          .flops = flops};

Value* cumulate(Graph& graph, Value* input, Op combiner, int64_t axis) {
  return graph.add_node(kCumulate, {input}, {{"combiner", std::string(to_string(combiner))}, {"axis", axis}})->output();
}

}  // namespace eaves::ops
