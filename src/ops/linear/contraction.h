// What convolutions and matrix products share: operands 0 and 1 are multiplied, and operand 2, if any, is a bias.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// Checks the number and types of the operands and the rank of the bias, and returns the result's type.
DType contraction_dtype(const Node& node);

/// Whether the bias, if there is one, has `channels` elements.
Expr bias_fits(const Node& node, const Expr& channels);

/// An element of an operand, or zero where `guard` is false, in the accumulator's type.
Expr factor(const Node& node, Operands& operands, size_t operand, const Index& index,
            const Expr& guard = Expr::boolean(true));

/// Adds the bias of `channel` to a sum of products, and converts it to the result's type.
Expr finish_sum(const Node& node, Operands& operands, const Expr& sum, const Expr& channel);

std::vector<Value*> contraction_operands(Value* a, Value* b, Value* bias);

}  // namespace eaves::ops
