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
/// The body's outputs: condition, carried... with their types unchanged, rows...
/// The results are the last carried values, and then a stack of each of the rows. A loop that has any must run exactly
/// `stack_height` times.
Node* loop(Graph& graph, Value* trips, Value* condition, std::vector<Value*> carried, std::vector<Value*> invariant,
           Graph body, const Expr& stack_height = 0);

/// How many of a Loop's results are stacks, from the attributes of its node or its step.
size_t stack_count(const Attributes& loop);

/// Refuses a run in which a Loop's stacks do not have a row for each trip.
void check_stack_height(int64_t trips, int64_t height);

}  // namespace eaves::ops
