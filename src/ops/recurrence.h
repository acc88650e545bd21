// The loop at the heart of every recurrent layer.
#pragma once

#include "ir/graph.h"

namespace eaves::ops {

extern const Primitive kRecurrence;

/// What one unit sees in one step, and computes its next states from.
struct Unit {
  std::vector<Expr> states;
  std::vector<Expr> sums;    ///< For each gate: the first state of all units, times this unit's weights.
  std::vector<Expr> inputs;  ///< Its elements of the further operands.
};

/// Advances `states` [states, batch, units] by `steps` steps, and returns [steps + 1, states, batch, units], which
/// starts with them. `weights` are [gates, units, units], a row for each unit. `inputs` are of rank 3 and any type, and
/// broadcast to [steps, batch, units].
Value* recurrence(Graph& graph, const Expr& steps, Value* states, Value* weights, const std::vector<Value*>& inputs,
                  const std::function<std::vector<Expr>(const Unit&)>& cell);

/// A node's next states. 16-bit floats come as they are, so the cell decides what to widen.
std::vector<Expr> next_states(const Node& recurrence, const Unit& unit);

}  // namespace eaves::ops
