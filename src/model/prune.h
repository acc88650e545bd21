// Which parts of a model its outputs need, and in what order.
#pragma once

#include "model/model.h"

namespace eaves::model {

/// The node's own name or, where it has none, that of its first output.
std::string display_name(const Node& node);

/// Such as "Conv" or "com.microsoft.Gelu".
std::string qualified_op(const Node& node);

/// A node in the user's words, for messages: "node 'conv1' (Conv)".
std::string describe(const Node& node);

/// The tensors that a node reads, once each: its inputs, then those that its subgraphs take from outside.
std::vector<std::string> tensors_read(const Node& node);

/// The nodes that the graph's outputs need, producers first and otherwise in the file's order. Refuses cycles, and
/// tensors that are defined twice. Tensors that the graph does not define are taken to come from outside.
std::vector<const Node*> needed_nodes(const Graph& graph);

/// Refuses a name that is not among a model's tensors, and offers the nearest.
[[noreturn]] void refuse_unknown_tensor(std::string_view name, const std::vector<std::string>& tensors);

/// The graph with `outputs` as its outputs, less the nodes, initializers and inputs that they do not need.
Graph prune(const Graph& graph, const std::vector<std::string>& outputs);

}  // namespace eaves::model
