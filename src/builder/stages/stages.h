// A size that depends on data stays on the device if it is a count with a small bound. For any other, a run pauses to
// read it. A graph is planned in stages, from one pause to the next.
#pragma once

#include "builder/builder.h"
#include "ops/data_sizes.h"

namespace eaves {

struct Stage {
  /// For build_plan(). Each input has the name of an input of the whole graph, or of an earlier stage's output. The
  /// last stage has the whole graph's outputs, and the first has its inputs.
  Graph graph;
  /// If there are any, a further output lists their values as Int64. Those of the last stage are the counts that
  /// stayed on the device: an output whose shape mentions one is as large as it can get, with its true elements first.
  std::vector<ops::DataSize> sizes;
  std::vector<SizeCondition> conditions;

  /// Adds the values that a run of the stage found to `known`, and refuses them if they do not fit the model.
  void bind(std::span<const int64_t> values, Bindings& known) const;
};

/// As few stages as the sizes allow. It is deterministic, and a graph that reads no size is one stage.
std::vector<Stage> split_into_stages(const Graph& graph);

/// A plan for a stage, and the sizes that it serves.
struct StagePlan {
  Plan plan;
  std::vector<SizeSymbol> ranges;  ///< Of the symbols that the stage mentions.

  bool serves(const Bindings& sizes) const;
};

/// Plans a later stage for a run that has found `sizes`. `options.symbols` has the ranges of the inputs' sizes, as for
/// the first stage. The plan also serves other counts wherever the stage allows.
StagePlan plan_stage(std::span<const Stage> stages, size_t stage, const Bindings& sizes,
                     std::span<const std::shared_ptr<Backend>> backends, PlanOptions options, const Reporter& reporter);

}  // namespace eaves
