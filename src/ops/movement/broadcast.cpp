#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/host/strided.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

Expr assumption(const Node& node) { return broadcasts_to(node.inputs[0]->shape(), sizes_attribute(node, "shape")); }

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Shape& shape = sizes_attribute(node, "shape");
  if (!possibly(assumption(node)))
    fail(ErrorKind::BadInput, "the shape {} cannot be broadcast to {}", to_string(node.inputs[0]->shape()),
         to_string(shape));
  return {{node.inputs[0]->dtype(), shape}};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  return operands.load(0, broadcast_index(index, node.inputs[0]->shape(), node.output()->shape()));
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes) {
  return {Strided::broadcast(inputs[0], evaluate(node.output()->shape(), sizes)).gathered()};
}

}  // namespace

const Primitive kBroadcast{.name = "broadcast",
                           .traits = Trait::Movement | Trait::View,
                           .infer = infer,
                           .assumption = assumption,
                           .element = element,
                           .evaluate = run};

Value* broadcast(Graph& graph, Value* input, Shape shape) {
  return graph.add_node(kBroadcast, {input}, {{"shape", std::move(shape)}})->output();
}

}  // namespace eaves::ops
