#include "ops/checks.h"
#include "ops/movement.h"

namespace eaves::ops {
namespace {

std::vector<TensorType> infer(const Node& node) {
  expect_operands(node, 2);
  const int64_t axis = checked_axis(node);
  const Value& indices = *node.inputs[1];
  require(!is_float(indices.dtype()) && indices.dtype() != DType::Bool, "indices must be integers, not {}",
          to_string(indices.dtype()));
  Shape shape = node.inputs[0]->shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return {{node.inputs[0]->dtype(), shape}};
}

Expr element(const Node& node, const Index& index, Operands& operands) {
  const auto first = index.begin() + axis_of(node);
  const auto last = first + node.inputs[1]->rank();
  const Expr& extent = node.inputs[0]->shape()[axis_of(node)];
  const Expr given = cast(DType::Int64, operands.load(1, {first, last}));
  const Expr position = select(less(given, 0), given + extent, given);
  const Expr valid = in_bounds(position, extent);

  Index source(index.begin(), first);
  source.push_back(position);
  source.insert(source.end(), last, index.end());
  return operands.checked(valid, operands.load(0, source, valid));
}

}  // namespace

const Primitive kGather{.name = "gather", .traits = Trait::Movement, .infer = infer, .element = element};

Value* gather(Graph& graph, Value* input, Value* indices, int64_t axis) {
  return graph.add_node(kGather, {input, indices}, {{"axis", axis}})->output();
}

}  // namespace eaves::ops
