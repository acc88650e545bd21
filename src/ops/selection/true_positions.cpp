#include "base/elements.h"
#include "ops/checks.h"
#include "ops/selection.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& flags = *node.inputs[0];
  require(flags.dtype() == DType::Bool && flags.rank() == 1, "flags must be a bool vector, not {}",
          to_string(flags.type));
  return {{DType::Int64, flags.shape()}, {DType::Int64, {}}};
}

std::vector<Tensor> run(const Node& /*node*/, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  const Tensor& flags = inputs[0];
  Tensor positions(DType::Int64, flags.shape());
  int64_t count = 0;
  for (int64_t at = 0; at < flags.shape()[0]; ++at)
    if (flags.data<uint8_t>()[at] != 0) positions.mutable_data<int64_t>()[count++] = at;
  return {positions, tensor_of_integers(DType::Int64, {}, std::array{count})};
}

}  // namespace

const Primitive kTruePositions{.name = "true_positions", .infer = infer, .evaluate = run};

Selection true_positions(Graph& graph, Value* flags) {
  const Node* node = graph.add_node(kTruePositions, {flags});
  return {node->outputs[0], node->outputs[1]};
}

}  // namespace eaves::ops
