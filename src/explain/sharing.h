#pragma once

#include <span>

#include "eaves/explain.h"

namespace eaves::explain {

/// One run of a step, as it competes with others for the device.
struct Claim {
  ExplainedStep::Run run;
  double floor_us = 0;
  bool is_background = false;  ///< A loop or branch, which has only the time in which none of its steps runs.
};

/// Deals out every moment from the first start to the last end, and returns each claim's time.
///
/// Claims that run at once share in proportion to how hard they press on the device, and a moment in which none runs
/// is the wait for the next one's launch. A claim that is left under its floor did that work beside others, perhaps by
/// fetching its weights early, and takes it from what they have to spare.
std::vector<double> share_time(std::span<const Claim> claims, double launch_us);

}  // namespace eaves::explain
