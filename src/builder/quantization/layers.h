// What calibration and quantisation must see alike: the graph, its layers, and the names that scales go by.
#pragma once

#include <unordered_map>

#include "eaves/scales.h"
#include "ir/graph.h"
#include "passes/passes.h"

namespace eaves::builder {

/// Names the operands of layers that the model does not name, and runs the passes that come before quantisation, which
/// fold batch norms and make weights constant.
void prepare_layers(Graph& graph, Rewrites rewrites = Rewrites::All);

/// Whether it is a convolution or product of floats with constant weights.
bool is_quantizable(const Node& node);

/// The name of its first source node.
std::string layer_name(const Node& layer);
/// The keys of Scales::input_means: the layers' names, with "#2", "#3" and so on where several share one.
std::unordered_map<const Node*, std::string> distinct_layer_names(const Graph& graph);

/// The tensor that `value` is a reshape or a transpose of, or else `value`.
Value* original_of(Value* value);
/// The names of the tensors from `value` back to its original.
std::vector<std::string> names_of(const Value& value);
/// Null if the scales have none under any of those.
const Scales::Range* range_of(const Value& value, const Scales& scales);

/// Where a node adds the results of two layers: that of the shorter branch, which waits in memory for the other.
struct Shortcut {
  Value* value;
  const Node* other;
};

std::vector<Shortcut> shortcuts_of(const Graph& graph);

}  // namespace eaves::builder
