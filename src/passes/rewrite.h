// What the passes share.
#pragma once

#include "ir/graph.h"

namespace eaves::passes {

/// Gives the values that replace a node's results, or none to leave it be. The nodes that it adds come from the same
/// sources as the node, unless it says otherwise.
using Rule = std::function<std::vector<Value*>(Graph& graph, const Node& node)>;
/// The same, for nodes with one result: null leaves the node be.
using SingleRule = std::function<Value*(Graph& graph, const Node& node)>;

/// Offers each node to `rule`, producers first, so that it sees what it has made of a node's operands. What a
/// replacement makes dead stops being a user at once. Leaves the graph tidy, and tells whether it changed.
bool rewrite(Graph& graph, const Rule& rule);
bool rewrite(Graph& graph, const SingleRule& rule);

/// Makes the nodes added from now on come from the sources of both `producer` and `node`.
void absorb(Graph& graph, const Node& producer, const Node& node);

/// The producer of `value` if it is a `primitive`, and null otherwise.
const Node* produced_by(const Value* value, const Primitive& primitive);

/// Whether one operand of one node is all that reads `value`.
bool has_one_use(const Graph& graph, const Value* value);

/// Whether it is a reshape or a transpose of another tensor.
bool is_reordered(const Value& value);

/// Gives its name to the unnamed tensors that it only reorders. Scales go by names, and so outlast such views.
void share_name_with_original(const Value* value);

/// Whether the expression mentions any size symbol.
bool is_symbolic(const Expr& expr);

/// Whether the node's results are the same in every run: it has only constant operands, and mentions no size.
bool is_constant(const Node& node);

/// Whether inference took nothing about the node's sizes on trust.
bool is_proven(const Node& node);

/// A constant that holds `value`, which is computed from constants alone, however large it is.
Value* folded(Graph& graph, Value* value);

/// A node like `node`, with other operands.
Value* with_inputs(Graph& graph, const Node& node, std::vector<Value*> inputs);

}  // namespace eaves::passes
