#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kIf, kLoop;

/// Operands: a Bool scalar, then `arguments`, which are the inputs of both branches. Their outputs agree in type.
Node* if_else(Graph& graph, Value* condition, std::vector<Value*> arguments, Graph then_branch, Graph else_branch);

/// Runs `body` while the condition holds, at most `trips` (an Int64 scalar) times.
///
/// Operands: trips, condition (a Bool scalar), carried..., invariant...
/// The body's inputs: iteration (an Int64 scalar), carried..., invariant...
/// The body's outputs: condition, carried... with their types unchanged. The results are the last carried values.
Node* loop(Graph& graph, Value* trips, Value* condition, std::vector<Value*> carried, std::vector<Value*> invariant,
           Graph body);

}  // namespace eaves::ops
