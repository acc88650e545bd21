#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace eaves::explain {

/// Where the network ends and its post-processing begins.
struct Cut {
  std::vector<std::string> tensors;
  std::unordered_set<std::string> kept_nodes;  ///< The source nodes that those need.
};

/// The results of the last layers, once they have their bias and have been gathered into as few tensors as the model
/// gathers them. Nothing if there are no layers, or the model has no name for one of those tensors.
std::optional<Cut> cut_after_network(const Graph& lowered);

}  // namespace eaves::explain
