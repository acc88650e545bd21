#include "ops/linear/contraction.h"

#include "ops/checks.h"
#include "ops/quantization.h"

namespace eaves::ops {
namespace {

DType eight_bit_dtype(const Node& node) {
  expect_operands(node, 2);
  const DType input = node.inputs[0]->dtype();
  const DType weights = node.inputs[1]->dtype();
  require(!node.is(kConvTranspose) && is_code(input) && weights == (is_float(input) ? input : DType::Int8),
          "{} has no wide form for {} and {}", node.primitive->name, to_string(input), to_string(weights));
  return is_float(input) ? DType::Float32 : DType::Int32;
}

}  // namespace

DType contraction_dtype(const Node& node) {
  if (is_eight_bit(node)) return eight_bit_dtype(node);
  expect_operands(node, 2, 3);
  const DType dtype = common_dtype(node);
  require(dtype != DType::Bool, "{} needs numbers, not bool", node.primitive->name);
  require(node.inputs.size() == 2 || node.inputs[2]->rank() == 1, "the bias of {} must have one axis",
          node.primitive->name);
  return dtype;
}

Expr bias_fits(const Node& node, const Expr& channels) {
  return node.inputs.size() == 2 ? Expr::boolean(true) : agree(node.inputs[2]->shape()[0], channels);
}

Expr factor(const Node& node, Operands& operands, size_t operand, const Index& index, const Expr& guard) {
  const DType dtype = node.inputs[operand]->dtype();
  return cast(accumulator_of(node.output()->dtype()),
              select(guard, operands.load(operand, index, guard), Expr::integer(dtype, 0)));
}

Expr finish_sum(const Node& node, Operands& operands, const Expr& sum, const Expr& channel) {
  return cast(node.output()->dtype(), node.inputs.size() == 2 ? sum : sum + factor(node, operands, 2, {channel}));
}

std::vector<Value*> contraction_operands(Value* a, Value* b, Value* bias) {
  if (bias == nullptr) return {a, b};
  return {a, b, bias};
}

}  // namespace eaves::ops
