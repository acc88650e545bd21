// The phases that prepare a graph for tactics, in their order, and the record of what they decide.
#pragma once

#include <unordered_set>

#include "builder/builder.h"
#include "passes/passes.h"

namespace eaves::builder {

/// Whether it is an If or a Loop that the runtime steers. One that finds sizes within is a back end's to interpret.
bool has_planned_regions(const Node& node);

struct Draft {
  Graph graph;
  std::span<const std::shared_ptr<Backend>> backends;
  Bindings optimal_sizes;

  // Placement.
  std::unordered_map<const Node*, int> device;  ///< Where its results are.
  std::unordered_set<const Node*> transfers;    ///< Copies from another device.
  /// Values that must be dense and of the graph's type, since something reaches them that takes no other view.
  std::unordered_set<const Value*> pinned;

  // Precision.
  std::unordered_map<const Node*, Multiply> multiply;
  std::unordered_map<const Value*, DType> narrow;  ///< Float32 values that are stored in 16 bits.

  // Storage.
  std::unordered_map<const Value*, View> views;
  std::vector<Buffer> buffers;
  std::vector<SizeCondition> ceilings;       ///< The most that buffers hold of sizes whose ranges are not known.
  std::unordered_set<const Node*> stepless;  ///< Their results are in place once their operands are, or are empty.

  bool is_for_gpu() const { return backends[0]->device() == nullptr || !backends[0]->device()->is_host(); }
  const Backend& backend_of(const Node& node) const { return *backends[device.at(&node)]; }
  int device_of(const Value& value) const { return value.producer != nullptr ? device.at(value.producer) : 0; }
  DType stored_type(const Value& value) const { return narrow.contains(&value) ? narrow.at(&value) : value.dtype(); }
  /// The type in which a contraction wishes to find an operand.
  DType operand_type(const Node& contraction, const Value& operand) const;
  bool stores_bfloat16(const Node& node) const;

  /// Whether it is a back end's work, and not the runtime's.
  bool is_compute(const Node& node) const { return !has_planned_regions(node) && !transfers.contains(&node); }
  bool takes_any_view(const Node& node) const;

  /// Adds an ops::copy whose result is on `to`. It disturbs the graph's order.
  Value* add_copy(Value* value, int to, const Sources& sources);
};

/// Gives each node a device and each graph output a result of its own, and adds the transfers.
void place(Draft& draft, Rewrites rewrites, const Reporter& reporter);

/// Decides how each contraction multiplies, and which values are narrow.
void choose_precision(Draft& draft, const PlanOptions& options);

/// Gives each value a view, shares buffers where that saves a step, and adds the conversions that kernels wish for.
void assign_storage(Draft& draft);

}  // namespace eaves::builder
