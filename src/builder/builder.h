#pragma once

#include <limits>

#include "base/reporter.h"
#include "eaves/precision.h"
#include "plan/backend.h"

namespace eaves {

struct Scales;  // These two are in eaves/scales.h.
struct ErrorBudget;

struct PlanOptions {
  Precision precision = Precision::Auto;
  /// A range for each symbol that the graph mentions. One that holds a single value becomes a constant.
  std::vector<SizeSymbol> symbols;
  int effort = 2;
  /// Empty for none.
  std::string cache_folder;
  /// A plan whose choices to repeat, or fail.
  const Plan* tactics_from = nullptr;
  /// Whether that plan is for this graph with other constants. Its code is reused, and its choices wherever they fit.
  bool refits = false;
  /// For tests: compiles every candidate of every match and, given a device, checks each at every output element
  /// against the reference. A candidate that would be dropped is an error.
  bool check_every_candidate = false;
  /// Narrows that to one tactic, and to the longest of its matches that hold the same layers. It must have some.
  std::string checked_tactic;
  int64_t workspace_bytes = std::numeric_limits<int64_t>::max();
  /// Whether foreign tactics may compete.
  bool use_libraries = false;
  /// For comparison: fuses nothing, and has each source node's kernel launched by itself, as frameworks do.
  bool is_baseline = false;
  /// As in BuildOptions. Layers without scales stay wide.
  std::shared_ptr<const Scales> scales;
  std::vector<LayerPrecision> layer_precisions;
  /// Layers are no narrower than it chose.
  std::shared_ptr<const ErrorBudget> budget;
  /// The outputs only look into a network, so they show tensors as its layers read them, in 8 bits too.
  bool outputs_are_taps = false;
};

/// Plans a graph as lowered. Each node goes to the first of `backends` that accepts it or its decomposition, and the
/// plan's inputs and outputs are on the first.
Plan build_plan(const Graph& graph, std::span<const std::shared_ptr<Backend>> backends, const PlanOptions& options,
                const Reporter& reporter);

}  // namespace eaves
