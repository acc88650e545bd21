// The least time that work can take on a device, and which limit a measured time is nearest to.
#pragma once

#include "eaves/explain.h"

namespace eaves::explain {

/// What one run of a step must do.
struct Work {
  double product_flops = 0;  ///< The tactic's own.
  Precision precision = Precision::Fp32;
  double other_flops = 0;
  double activation_bytes = 0;
  double weight_bytes = 0;
  double rival_weight_bytes = 0;  ///< All that is read between two uses of its weights, with those.
};

struct Floor {
  double arithmetic_us = 0;
  double memory_us = 0;
  std::string_view memory;  ///< Into the limits.
  /// Fetching those of its weights that the others evict. Earlier steps may do that for it, so it is no floor of the
  /// step's, but the request pays it.
  double refetch_us = 0;

  double us() const { return std::max(arithmetic_us, memory_us); }
};

double peak_flops_per_s(const Limits& limits, Precision precision);

Floor floor_of(const Work& work, const Limits& limits);

/// Of a kernel whose time and floors are set. `refetch_us` is that of all its runs.
Bound bound_of(const ExplainedStep& step, double refetch_us, const Limits& limits);

/// Of all steps together: their floors in sum, or along the longest chain with a launch at least for each.
double floor_us_of(const std::vector<ExplainedStep>& steps, const Limits& limits);

}  // namespace eaves::explain
