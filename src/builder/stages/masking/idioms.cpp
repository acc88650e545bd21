#include "builder/stages/masking/idioms.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/reduce.h"

namespace eaves::builder {

bool is_cast(const Node& node) {
  const Expr& function = ops::function_of(node);
  return node.inputs.size() == 1 && (function.op() == Op::Cast ? function.operand(0) : function).op() == Op::Argument &&
         (function.dtype() == DType::Int32 || function.dtype() == DType::Int64);
}

const Value* origin_of(const Value* value) {
  for (const Node* node = value->producer;
       node != nullptr && (node->is(ops::kReshape) || (node->is(ops::kElementwise) && is_cast(*node)));
       node = value->producer)
    value = node->inputs[0];
  return value;
}

bool is_iota(const Node& generator) {
  const Expr& function = generator.attributes.get<Expr>("function");
  return generator.output()->rank() == 1 && function == cast(function.dtype(), Expr::argument(0, DType::Int64));
}

bool keeps_order(const Node& node) {
  if (!node.is(ops::kTranspose)) return node.is(ops::kReshape);
  Dims permutation = ops::permutation_of(node);
  std::erase_if(permutation, [&](int64_t axis) { return node.inputs[0]->shape()[axis] == 1; });
  return std::ranges::is_sorted(permutation);
}

const Value* part_taken_by(const Node& slice) {
  const Node* concat = slice.inputs[0]->producer;
  if (concat == nullptr || !concat->is(ops::kConcat)) return nullptr;
  const ops::Slicing slicing = ops::Slicing::of(slice);
  Shape starts(slicing.starts.size());
  Expr& start = starts[ops::axis_of(*concat)];
  for (const Value* part : concat->inputs) {
    if (slicing.starts == starts && slicing.sizes == part->shape() && slicing.steps == Dims(starts.size(), 1))
      return part;
    start = start + part->shape()[ops::axis_of(*concat)];
  }
  return nullptr;
}

Value* uncast(Value* indices) {
  const Node* node = indices->producer;
  if (node == nullptr || !node->is(ops::kElementwise) || !is_cast(*node)) return indices;
  const Node* source = node->inputs[0]->producer;
  return source != nullptr && source->is(ops::kTopK) ? node->inputs[0] : indices;
}

bool counts_boxes(const Value* count, const Value* kept) {
  const Node* total = count->producer;
  if (total == nullptr || !total->is(ops::kReduce) || ops::reduction_of(*total) != ops::Reduction::Sum) return false;
  const Node* flags = total->inputs[0]->producer;
  return flags != nullptr && flags->is(ops::kElementwise) && origin_of(flags->inputs[0]) == kept &&
         ops::function_of(*flags) == cast(DType::Int64, less_equal(0, Expr::argument(0, DType::Int64)));
}

}  // namespace eaves::builder
