#include "ops/checks.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

Expr assumption(const Node& node) {
  return agree(product(node.inputs[0]->shape()), product(sizes_attribute(node, "shape")));
}

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Shape& shape = sizes_attribute(node, "shape");
  if (!possibly(assumption(node)))
    fail(ErrorKind::BadInput, "the shape {} cannot become {}, which has another number of elements",
         to_string(node.inputs[0]->shape()), to_string(shape));
  return {{node.inputs[0]->dtype(), shape}};
}

/// The lengths of the shortest runs at the front of two shapes that hold equally many elements, or else of both shapes.
std::pair<size_t, size_t> matching_runs(std::span<const Expr> a, std::span<const Expr> b) {
  for (size_t i = 1; i < a.size(); ++i)
    for (size_t j = 1; j < b.size(); ++j)
      if (product(a.first(i)) == product(b.first(j))) return {i, j};
  return {a.size(), b.size()};
}

/// Converts run by run, so that an axis which both shapes have keeps its index even if its size is symbolic.
Index reindex(std::span<const Expr> index, std::span<const Expr> from, std::span<const Expr> to) {
  Index result;
  while (!to.empty()) {
    const auto [taken, given] = matching_runs(from, to);
    const Expr position = flatten({index.begin(), index.begin() + taken}, {from.begin(), from.begin() + taken});
    const Index run = unflatten(position, {to.begin(), to.begin() + given});
    result.insert(result.end(), run.begin(), run.end());
    index = index.subspan(taken);
    from = from.subspan(taken);
    to = to.subspan(given);
  }
  return result;
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  return operands.load(0, reindex(index, node.output()->shape(), node.inputs[0]->shape()));
}

Index destination(const Node& node, size_t /*operand*/, const Index& index) {
  return reindex(index, node.inputs[0]->shape(), node.output()->shape());
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  return {inputs[0].reshaped(evaluate(node.output()->shape(), sizes))};
}

}  // namespace

const Primitive kReshape{.name = "reshape",
                         .traits = Trait::Movement | Trait::View,
                         .infer = infer,
                         .assumption = assumption,
                         .element = element,
                         .evaluate = run,
                         .destination = destination};

Value* reshape(Graph& graph, Value* input, Shape shape) {
  return graph.add_node(kReshape, {input}, {{"shape", std::move(shape)}})->output();
}

}  // namespace eaves::ops
