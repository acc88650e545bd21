#pragma once

#include "base/reporter.h"
#include "plan/plan.h"

namespace eaves::builder {

/// Gives each activation its offset, and each device's arena its size. It adds no order between steps: buffers share
/// memory only where the dependencies already keep them apart.
void plan_arenas(Plan& plan, const Reporter& reporter);

}  // namespace eaves::builder
