// Bounded counts that stay on the device, so that a run need not pause for them.
#pragma once

#include "ops/data_sizes.h"
#include "plan/plan.h"

namespace eaves::builder {

struct PaddedGraph {
  /// Mentions none of `counts`. An output whose shape did is as large as it can get, and starts with its true elements
  /// in row-major order. If there are any counts, a further output lists their values.
  Graph graph;
  std::vector<ops::DataSize> counts;
  /// What the graph took on trust about them. Where that is broken, the run is safe but its results mean nothing.
  std::vector<SizeCondition> conditions;
};

/// Keeps tensors at their largest shape, with their true elements in the corner at the origin, and turns the counts
/// that decide their shapes into data. It leaves alone a count that some node cannot take so, or only at great cost.
PaddedGraph keep_counts_on_device(const Graph& graph);

}  // namespace eaves::builder
