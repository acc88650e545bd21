// Computing several runs of one node as a single node with a further first axis.
#pragma once

#include "ir/graph.h"
#include "ops/control_flow.h"

namespace eaves::passes {

/// Corresponding tensors of several runs.
struct Batch {
  Value* value = nullptr;
  bool is_shared = false;  ///< Whether all runs have this one tensor. Otherwise its first axis counts the runs.
};

Shape prepended(const Expr& first, Shape rest);

/// Whether batched() may succeed.
bool can_batch(const Node& node);

inline size_t carried_count(const Node& loop) { return loop.outputs.size() - ops::stack_count(loop.attributes); }

/// Whether a Loop does nothing but stack the results of independent iterations, whose nodes can be batched.
bool can_vectorise(const Graph& graph, const Node& loop);

/// The results of `count` runs of a node, not all of whose operands are shared. Null if no node can compute them.
Value* batched(Graph& graph, const Node& node, std::span<const Batch> operands, const Expr& count);

}  // namespace eaves::passes
