#include "ops/checks.h"
#include "ops/elementwise.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 0);
  const Shape& shape = sizes_attribute(node, "shape");
  expect_function(node, function_of(node), std::vector(shape.size(), DType::Int64));
  return {{function_of(node).dtype(), shape}};
}

Expr element(const Node& node, const Index& index, Operands& /*operands*/) { return call(function_of(node), index); }

}  // namespace

const Primitive kGenerate{.name = "generate", .infer = infer, .element = element};

Value* generate(Graph& graph, Shape shape, const Expr& function) {
  return graph.add_node(kGenerate, {}, {{"shape", std::move(shape)}, {"function", function}})->output();
}

}  // namespace eaves::ops
