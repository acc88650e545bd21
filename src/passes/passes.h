#pragma once

#include "ir/graph.h"

namespace eaves {

enum class Rewrites {
  All,
  KeepingNodesApart,  ///< For the baseline: not those that make one node of several that each do work.
};

/// Whether a layer of floats, which are dequantised from `codes`, is to multiply those instead. Null means all are.
using LayerFilter = std::function<bool(const Node& layer, DType codes)>;

/// Runs the rewrites that hold for any device, in regions too, and leaves the graph tidy.
void optimize(Graph& graph, Rewrites rewrites = Rewrites::All, const LayerFilter& multiplies_codes = nullptr);

}  // namespace eaves
