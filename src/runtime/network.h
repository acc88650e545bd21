// What an engine holds, in memory.
#pragma once

#include "base/file.h"
#include "eaves/options.h"
#include "ir/outline.h"
#include "ops/data_sizes.h"
#include "plan/plan.h"

namespace eaves {

/// A range for each size symbol, by name.
using Ranges = std::map<std::string, SizeRange>;

/// What running needs to know of a graph that has been left out, besides its inputs and outputs.
struct LeftOutGraph {
  std::vector<ops::DataSize> counts;  ///< These two as its only Stage had them.
  std::vector<SizeCondition> conditions;
  bool draws_numbers = false;
};

/// The lasting part of an engine: all that any release needs to plan it for any machine.
struct Network {
  Graph graph;  ///< As lowered, before any pass.
  /// The model's names for the axes of inputs and outputs, by tensor. They outlast the symbols of sizes that are fixed.
  std::map<std::string, std::vector<std::string>> axis_names;
  std::map<std::string, std::string> model_metadata;
  Outline outline;
  /// For a model that is lowered for each kind of request: its own file, named "", and those of its weights. `graph`
  /// then has no outputs, and only those inputs that are plain tensors of known rank.
  std::map<std::string, SharedBytes> model_files;
  /// The inputs that take video frames, and how the front of `graph` prepares those.
  std::map<std::string, std::string> input_formats;
  PictureOptions pictures;
  /// Set for a lean engine, whose `graph` has the true inputs and outputs but cannot compute.
  std::optional<LeftOutGraph> left_out;

  bool is_deferred() const { return !model_files.empty(); }

  /// Empty if the model gives none.
  std::string axis_name(const std::string& tensor, size_t axis) const {
    const auto names = axis_names.find(tensor);
    return names != axis_names.end() && axis < names->second.size() ? names->second[axis] : "";
  }
};

struct ErrorBudget;  // In eaves/scales.h.

/// The options that shaped an engine's network and shape its plans, and last with it.
struct Recipe {
  std::string backend;  ///< What it was last built for.
  std::string target;
  Precision precision = Precision::Auto;
  int effort = 2;
  std::vector<std::string> outputs;
  std::map<std::string, std::string> metadata;
  std::vector<Ranges> profiles;  ///< Each covers all the symbols of the graph's inputs.
  int64_t workspace = kDefaultWorkspace;
  bool own_kernels = false;
  std::shared_ptr<const Scales> scales;
  std::vector<LayerPrecision> layer_precisions;
  std::shared_ptr<const ErrorBudget> budget;  ///< Null unless one chose the layers' precisions.
  std::string signature;
  std::vector<std::string> tags;
  std::map<std::string, DType> io_types;
  std::vector<std::string> channels_first;
  bool lean = false;
  bool is_baseline = false;       ///< As in PlanOptions. It is never stored.
  bool outputs_are_taps = false;  ///< Likewise.
};

/// A plan, and the requests that it serves. A network has one stage, and another after each pause to read sizes.
struct PlanEntry {
  size_t profile = 0;
  size_t stage = 0;
  Ranges ranges;  ///< For stage 0, the profile's.
  std::shared_ptr<const Plan> plan;
};

/// The plans for one machine, as they were built: one for each profile's stage 0, and any number for its later stages.
struct MachinePlans {
  std::vector<PlanEntry> entries;

  const DeviceInfo& machine() const { return entries.front().plan->devices.front(); }
  bool checked() const { return entries.front().plan->checked; }

  std::vector<Ranges> profiles() const {
    std::vector<Ranges> profiles;
    for (const PlanEntry& entry : entries)
      if (entry.stage == 0) profiles.push_back(entry.ranges);
    return profiles;
  }

  /// For each stage of a profile that has any plan, the earliest.
  std::vector<std::shared_ptr<const Plan>> first_of(size_t profile) const {
    std::vector<std::shared_ptr<const Plan>> plans;
    for (const PlanEntry& entry : entries)
      if (entry.profile == profile && entry.stage == plans.size()) plans.push_back(entry.plan);
    return plans;
  }
};

struct EngineContents {
  std::shared_ptr<const Network> network;
  Recipe recipe;
  std::vector<MachinePlans> cache;
  /// The plans for the graphs that a deferred network's model was lowered to, under names that tell those apart.
  std::multimap<std::string, MachinePlans> variant_cache;
  std::string release;  ///< That wrote the file, if they come from one.
};

}  // namespace eaves
