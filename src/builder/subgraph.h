// Looking at nodes apart from their graph.
#pragma once

#include "plan/backend.h"

namespace eaves::builder {

/// The inputs that are not constant.
std::vector<const Value*> variable_inputs(const Match& match);

/// A graph of the match alone. Its inputs are variable_inputs().
Graph isolate(const Match& match);

/// Replaces a node by its decomposition. The graph needs tidying afterwards.
void decompose(Graph& graph, const Node& node);

/// A graph of the node's decomposition. Its inputs are the node's distinct operands that are not constant.
Graph decomposition_of(const Node& node);
Match match_of(const Node& node);

/// The element of a node's result at `index`. Slot i loads the first operand that is the same value as operand i.
Expr element_of(const Node& node, const Index& index);

}  // namespace eaves::builder
