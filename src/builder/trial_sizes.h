#pragma once

#include "plan/plan.h"

namespace eaves::builder {

/// Where in their ranges kernels are timed and checked. A range may hold sizes that the model refuses, as a U-Net does
/// all but multiples of 16, and kernels that ran at those would write over each other's results.
struct TrialSizes {
  Bindings optimal, smallest;

  /// Moves each size that breaks a condition to the nearest that does not, if there is one nearby.
  static TrialSizes of(std::span<const SizeSymbol> symbols, std::span<const SizeCondition> conditions);
};

bool all_hold(std::span<const SizeCondition> conditions, const Bindings& sizes);

}  // namespace eaves::builder
