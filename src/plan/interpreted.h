// Steps that hand a single node to the evaluator. Their views are dense, and of the graph's types.
#pragma once

#include "plan/backend.h"

namespace eaves {

/// Whether a node has a loop for the host, and no expression to make a kernel from: a sort, for instance.
bool has_only_a_loop(const Node& node);

/// Whether a back end runs that loop, or the user's kernel for a custom operator. Either is its own oracle and has no
/// rival, so it is neither checked nor timed.
bool runs_own_loop(const Backend& backend, const Node& node);

/// Makes such a step for each node that it `takes`.
std::unique_ptr<Tactic> interpreting_tactic(std::string_view name, bool (*takes)(const Node&));

void interpret(const Step& step, const Frame& frame);

}  // namespace eaves
