#include "ops/bit_cast.h"

#include "ops/checks.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 1);
  const Value& input = *node.inputs[0];
  const auto& name = node.attributes.get<std::string>("dtype");
  const std::optional<DType> dtype = parse_dtype(name);
  require(dtype && bit_width(*dtype) == bit_width(input.dtype()), "{} is no type of the width of {}", name,
          to_string(input.dtype()));
  return {{*dtype, input.shape()}};
}

std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs, const Bindings& /*sizes*/) {
  return {Tensor::borrow(node.output()->dtype(), inputs[0].shape(), inputs[0].data()).clone()};
}

}  // namespace

const Primitive kBitCast{.name = "bit_cast", .infer = infer, .evaluate = run};

Value* bit_cast(Graph& graph, Value* input, DType dtype) {
  return graph.add_node(kBitCast, {input}, {{"dtype", std::string(to_string(dtype))}})->output();
}

}  // namespace eaves::ops
