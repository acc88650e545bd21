// Whole tensors from expressions.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

/// `element`, an expression of the index `variables`, at every position of `shape`. Its Load of slot i reads
/// `inputs[i]`.
Tensor interpret(const Expr& element, const Index& variables, const Dims& shape, std::span<const Tensor> inputs,
                 const Bindings& sizes);

/// Runs a node by its expression, even if it has a faster loop.
Tensor interpret(const Node& node, std::span<const Tensor> inputs, const Bindings& sizes);

}  // namespace eaves::ops
