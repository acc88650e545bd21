#pragma once

#include "eaves/eaves.h"

namespace eaves::cli {

/// Such as "57 launches, 48.7 MiB of weights, 3.4 MiB of activations".
std::string describe(const PlanInfo& plan);

/// Lists the steps on standard error, which leaves standard output to the results.
void log_steps(const PlanInfo& plan);

}  // namespace eaves::cli
