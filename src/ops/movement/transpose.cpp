#include "ops/checks.h"
#include "ops/host/strided.h"
#include "ops/movement.h"
#include "ops/permutation.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& input = *node.inputs[0];
  const Dims& permutation = permutation_of(node);
  require(std::ranges::is_permutation(permutation, identity_permutation(input.rank())),
          "{} is not a permutation of {} axes", to_string(permutation), input.rank());
  return {{input.dtype(), permuted(input.shape(), permutation)}};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  return operands.load(0, permuted(index, inverse(permutation_of(node))));
}

Index destination(const Node& node, size_t /*operand*/, const Index& index) {
  return permuted(index, permutation_of(node));
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Dims& shape = inputs[0].shape();
  const Dims& permutation = permutation_of(node);
  return {Strided(inputs[0], permuted(shape, permutation), permuted(dense_strides(shape), permutation)).gathered()};
}

}  // namespace

const Primitive kTranspose{.name = "transpose",
                           .traits = Trait::Movement | Trait::View,
                           .infer = infer,
                           .element = element,
                           .evaluate = run,
                           .destination = destination};

Value* transpose(Graph& graph, Value* input, Dims permutation) {
  return graph.add_node(kTranspose, {input}, {{"permutation", std::move(permutation)}})->output();
}

const Dims& permutation_of(const Node& transpose) { return transpose.attributes.get<Dims>("permutation"); }

}  // namespace eaves::ops
